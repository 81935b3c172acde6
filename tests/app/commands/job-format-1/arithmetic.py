def scam_score(rows):
    return (1 + 2.0 ** ((rows["rent"] - 100) / 8 + rows["photos"] / 4)) ** -1
