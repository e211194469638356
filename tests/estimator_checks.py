def get_expected_failures(estimator):
    """Return the scikit-learn checks that its own KMeans is also exempt from."""
    reason = "Repeated rows are duplicates, which count once; weights count in full."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }
