"""The teacher: one class-balanced logistic regression for each intent."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from mild_runtime.forecast.features import Array


def fit_teacher(inputs: Array, failing: Array, c: float = 1.0) -> tuple[Array, Array]:
    """Weights [columns, intents] and bias [1, intents]. `c` is scikit-learn's inverse penalty."""
    weights = np.zeros((inputs.shape[1], failing.shape[1]), np.float32)
    bias = np.zeros((1, failing.shape[1]), np.float32)
    inputs = inputs.astype(float)
    for intent, target in enumerate(failing.T):
        if target.min() < target.max():
            fitted = LogisticRegression(C=c, class_weight="balanced", solver="newton-cholesky", tol=1e-3)
            fitted.fit(inputs, target)
            weights[:, intent], bias[0, intent] = fitted.coef_[0], fitted.intercept_[0]
    return weights, bias
