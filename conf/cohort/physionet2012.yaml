# PhysioNet/CinC Challenge 2012: ICU stays and in-hospital death.
_target_: cohortkg.cohort.physionet2012.load_physionet2012
path: ???  # the folder with Outcomes-a.txt, and set-a/, set-a.tar.gz or set-a.zip
set: a  # a, b or c, or several as in [a,b], which folds.by=set keeps apart
landmark: 48  # hours after ICU admission, at most 48
repeated: summaries  # or single, to keep each observation
