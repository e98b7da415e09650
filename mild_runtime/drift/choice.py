"""The detectors by name, as the configuration and the command line know them."""

from enum import StrEnum


class DetectorName(StrEnum):
    ENVELOPE = "envelope"
    AFFINITY = "affinity"
    DBSCAN = "dbscan"
    GMM = "gmm"
    HIERARCHICAL = "hierarchical"
    KMEANS = "kmeans"
    OPTICS = "optics"
    SVM = "svm"
    GREEDY = "greedy"

    @classmethod
    def _missing_(cls, value: object) -> "DetectorName | None":
        """Any case, and the paper's full names, such as `K-Means` or `one-class-svm`."""
        word = "".join(filter(str.isalpha, str(value).lower()))
        word = {"affinitypropagation": "affinity", "oneclasssvm": "svm", "ocsvm": "svm"}.get(word, word)
        word = DEFAULT_DETECTOR if word == "default" else word
        return next((each for each in cls if each == word), None)


DEFAULT_DETECTOR = DetectorName.ENVELOPE
