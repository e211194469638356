"""The sets of two public benchmark suites that the experiments use."""

# Gagolewski (2022)
SHAPES = """
fcps_atom fcps_chainlink fcps_engytime fcps_hepta fcps_lsun fcps_target fcps_tetra
fcps_twodiamonds fcps_wingnut graves_dense graves_fuzzyx graves_line graves_parabolic graves_ring
graves_ring_noisy graves_ring_outliers graves_zigzag graves_zigzag_noisy graves_zigzag_outliers
other_hdbscan sipu_a1 sipu_a2 sipu_a3 sipu_compound sipu_d31 sipu_flame sipu_pathbased sipu_r15
sipu_s1 sipu_s2 sipu_s3 sipu_s4 sipu_spiral sipu_unbalance
"""
# Jeon and others (2025)
TABLES = """
banknote_authentication boston breast_cancer_wisconsin_original breast_cancer_wisconsin_prognostic
cardiovascular_study classification_in_asteroseismology customer_classification date_fruit
dermatology diabetic_retinopathy_debrecen echocardiogram extyaleb fetal_health_classification
glass_identification hate_speech heart_attack_analysis_prediction_dataset hepatitis
human_stress_detection image_segmentation iris mammographic_mass mnist64
music_genre_classification optical_recognition_of_handwritten_digits paris_housing_classification
parkinsons patient_treatment_classification pen_based_recognition_of_handwritten_digits pistachio
predicting_pulsar_star raisin seismic_bumps smoker_condition spambase spectf_heart
statlog_german_credit statlog_image_segmentation student_grade water_quality
wireless_indoor_localization world12d
"""


def qualify_names(suite: str, names: str) -> str:
    """Return the ``names`` as paths within the data directory."""
    return " ".join(f"suites/{suite}/{name}" for name in names.split())
