"""Draw one patient's graph, under one schema or several side by side.

    cohortkg draw schema=sphn,omop,fhir 'features=[age,drug]'
    cohortkg draw cohort=table cohort.path=F patient=1042 schema=caresm layers=3

The page works offline. It shows a patient's record, so it goes to OUT/private.
"""

from cohortkg.cli.config import Invocation, chosen_template, create, input_files
from cohortkg.errors import InputError
from cohortkg.storage import protecting

__all__ = ["run"]

_PASSED_ON = ("patient", "time", "features", "layers", "direction")


def run(invocation: Invocation) -> int:
    from cohortkg.api.draw import draw_patient

    jobs = invocation.jobs()
    config = jobs[0]
    if swept := [key for key in config if key != "schema" and any(job[key] != config[key] for job in jobs)]:
        raise InputError(f"A page compares schemas, so give {swept[0]} one value.")
    templates = [chosen_template(job) for job in jobs]
    drawing = draw_patient(create(config, "cohort"), schemas=templates, **{k: config[k] for k in _PASSED_ON})
    with protecting(input_files(jobs)):
        print(f"Open {drawing.save(str(config['out']))} in a browser.")
    return 0
