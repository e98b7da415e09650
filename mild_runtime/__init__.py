"""The assurance loop, free of Ryu and of training."""
