"""Why a row has its outcome: what each feature contributes, and the counterfactual made of the largest."""
