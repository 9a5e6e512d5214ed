"""Train and score a model on a real table: the Wisconsin breast cancer data in scikit-learn."""

import time

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from fastgbdt import GBDTClassifier

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

start = time.perf_counter()
model = GBDTClassifier().fit(X_train, y_train)
seconds = time.perf_counter() - start

print(f"Trained {model.n_iter_} rounds on {len(X_train)} rows in {seconds:.2f} s")
print(f"Test accuracy: {model.score(X_test, y_test):.3f}")
print(f"Test log loss: {log_loss(y_test, model.predict_proba(X_test)):.3f}")
