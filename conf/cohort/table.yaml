# Your own table, one row per patient. A setting takes the place of the same key in the cohort file.
_target_: cohortkg.cohort.table.load_table
path: ???  # CSV, TSV, Excel or Parquet, compressed or not
outcome: null  # the column to predict
id: null  # the column that identifies patients; by default one named like patient_id
group: null  # the column that the rows of one person or family share; they stay in one fold
known: []  # the columns and events known at prediction time; if any are given, all others are left out
exclude: []  # columns to leave out, such as those known only at discharge
categories: []  # columns whose numbers are codes
quantities: []  # columns of measurements that look like codes, dates or identifiers
missing: []  # texts or numbers that mean "not recorded", such as [-99,U]
not_identifiers: []  # columns that look like record numbers, but identify nobody
file: null  # a cohort file, as `cohortkg describe` writes it
name: null  # what results call the cohort; by default the file's name

test_path: null  # a second table with the same columns, on which the models are tested
test_events: null  # its events file
test_prefix: ""  # put before its identifiers, if the two tables number their patients independently

visit_time: null  # if the table has a row per visit: the column that says when each was
events: null  # a long file: patient, time, feature, and perhaps value and unit
repeated: summaries  # repeated measurements become summaries, or stay single
admission: null  # the column of admission times, if times are dates

landmark: null  # when the prediction is made: hours after admission, or such as 90min or 365d
follow_up: null  # the column that says when each patient died or left; for a landmark, horizon or survival
follow_up_unit: null  # minutes, hours, days, weeks, months or years, if that column has numbers and its name does not say
all_at_risk: null  # true in place of follow_up, if nobody died or left before the landmark
baseline: []  # under a landmark: the untimed columns that are known at admission

encoding: null  # UTF-8 by default; cp1252 for many Windows files. A byte-order mark overrides it
separator: null  # by default, whichever of tab ; | , splits the rows evenly
decimal: null  # '.' or ',', if the numbers leave it open
day_first: null  # whether 01/02/2024 is in February, if the dates leave it open
sheet: null  # if a workbook has several tables
first_row: null  # the row of column names; by default the first below any title
header: null  # false if no row has column names

# The same for the events file.
events_encoding: null
events_separator: null
events_sheet: null
events_first_row: null
events_header: null
events_wide: null  # true if it has a column per feature
# Its columns, if they have unusual names.
events_patient: null
events_time: null
events_feature: null
events_value: null
events_unit: null
events_encounter: null  # the visit or stay that a row belongs to
events_encounter_start: null
events_encounter_end: null
events_unused: null  # a list of columns that are none of these
events_time_unit: null  # from seconds to years; hours unless the column's name says otherwise
