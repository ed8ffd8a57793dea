_target_: cohortkg.models.tfidf.TfIdf
