"""Suggested names for fine-tuned networks and saved explainers. CelebA's attributes check those of faces."""

from pathlib import Path

import pandas as pd
from common import arguments, folder_of
from sklearn.metrics import roc_auc_score
from why import fine_tuned

import elsewise as ew

ATTRIBUTES = {
    "beard": "beard",
    "stubble": "5_o_clock_shadow",
    "moustache": "mustache",
    "lips": "wearing_lipstick",
    "lipstick": "wearing_lipstick",
    "smile": "smiling",
    "teeth": "mouth_slightly_open",
    "eye make-up": "heavy_makeup",
    "glasses": "eyeglasses",
    "earring": "wearing_earrings",
    "necklace": "wearing_necklace",
    "necktie": "wearing_necktie",
    "shirt collar": "wearing_necktie",
    "hat": "wearing_hat",
    "blond hair": "blond_hair",
    "dark hair": "black_hair",
    "grey hair": "gray_hair",
    "bald head": "bald",
}


def against_attribute(vision, concept, paths, folder):
    """Within one sex, since most attributes go with it and so does every concept."""
    facts = pd.read_csv(folder / "labels.csv", index_col="file").eval("beard = 1 - no_beard")
    known, attribute = facts.loc[[path.name for path in paths]], ATTRIBUTES[concept.name]
    known = known[known["male"] == known["male"][known[attribute] == 1].mode()[0]]
    table = vision.measure([path for path in paths if path.name in known.index])
    return f"{attribute}: AUC {roc_auc_score(known[attribute], table[f'{concept.id}_amount']):.2f}"


def main():
    parser = arguments(__doc__, ["celeba", "cats_dogs", "chest_xray"], runs=1)
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--saved", nargs="+", type=Path, default=[], help="folders of saved explainers")
    args = parser.parse_args()
    for name in args.sets:
        vision, unseen = fine_tuned(folder := folder_of(name, args), None, args)
        for concept in vision.name_concepts():
            checked = name == "celeba" and concept.name in ATTRIBUTES
            print(name, concept, against_attribute(vision, concept, unseen[:600], folder) if checked else "")
    for saved in args.saved:
        print(saved.name, *ew.load(saved).name_concepts(), sep="\n")


if __name__ == "__main__":
    main()
