"""Write naive_bayes.csv and baseline.csv: two models' predictions for handwritten digits.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository, CC BY 4.0). Each probability is written as the shortest
decimal that reads back as the model's float64.
"""

import csv
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import MultinomialNB


def main(folder: Path = Path(__file__).parent) -> None:
    images, digits = load_digits(return_X_y=True)
    train, test, known, labels = train_test_split(images, digits, test_size=0.5, random_state=0)
    for name, model in (("naive_bayes.csv", MultinomialNB()), ("baseline.csv", DummyClassifier())):
        probabilities = model.fit(train, known).predict_proba(test)
        with (folder / name).open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["label", *(f"p_{digit}" for digit in model.classes_)])
            for label, row in zip(labels.tolist(), probabilities.tolist(), strict=True):
                writer.writerow([label, *row])
        print(f"{name}: scikit-learn's log_loss is {log_loss(labels, probabilities):.4f}")


if __name__ == "__main__":
    main()
