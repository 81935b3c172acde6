"""Suggested names against CelebA's attributes, which the CNN and SigLIP never see."""

import pandas as pd
from common import PREPROCESS, arguments, folder_of, someone_elses_cnn
from sklearn.metrics import roc_auc_score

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


def main():
    args = arguments(__doc__, ["celeba"], runs=1).parse_args()
    model, paths, classes, _ = someone_elses_cnn("celeba", args)
    facts = pd.read_csv(folder_of("celeba", args) / "labels.csv", index_col="file").eval(
        "beard = 1 - no_beard"
    )
    for seed in args.seeds:
        vision = ew.ImageExplainer(
            model, paths, preprocess=PREPROCESS, classes=classes, layer="maps", seed=seed
        )
        concepts = vision.name_concepts()
        table, known = vision.measure(vision.held_out), facts.loc[[path.name for path in vision.held_out]]
        for concept in concepts:
            amounts, check = table[f"{concept.id}_amount"].to_numpy(), "no attribute to check"
            if attribute := ATTRIBUTES.get(concept.name):
                # Within one sex, since most attributes go with it and so does every concept.
                same = (known["male"] == known["male"][known[attribute] == 1].mode()[0]).to_numpy()
                auc = roc_auc_score(known[attribute][same], amounts[same])
                check = f"{attribute}: AUC {auc:.2f} within one sex"
            print(f"{concept}: {check if concept.suggested else 'withheld'}", flush=True)


if __name__ == "__main__":
    main()
