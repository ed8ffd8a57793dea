# Dermatology: 366 patients with one of six erythemato-squamous diseases (N. Ilter and H. A. Guvenir).
# The table is dermatology.data from the UCI Machine Learning Repository. It has no header.
# Findings are graded from 0 to 3, and read as quantities.
format: 1
name: dermatology
outcome: disease
names:
  - erythema
  - scaling
  - definite_borders
  - itching
  - koebner_phenomenon
  - polygonal_papules
  - follicular_papules
  - oral_mucosal_involvement
  - knee_and_elbow_involvement
  - scalp_involvement
  - family_history
  - melanin_incontinence
  - eosinophils_in_infiltrate
  - pnl_infiltrate
  - papillary_dermis_fibrosis
  - exocytosis
  - acanthosis
  - hyperkeratosis
  - parakeratosis
  - rete_ridge_clubbing
  - rete_ridge_elongation
  - suprapapillary_thinning
  - spongiform_pustule
  - munro_microabscess
  - focal_hypergranulosis
  - granular_layer_loss
  - basal_layer_damage
  - spongiosis
  - saw_tooth_retes
  - follicular_horn_plug
  - perifollicular_parakeratosis
  - mononuclear_infiltrate
  - band_like_infiltrate
  - age
  - disease
columns:
  age: {unit: a}
  disease:
    recode:
      1: psoriasis
      2: seborrhoeic dermatitis
      3: lichen planus
      4: pityriasis rosea
      5: chronic dermatitis
      6: pityriasis rubra pilaris
