"""The planned rows of a run, for a caller that reads them instead of writing them, such as `load`."""

from tokenbale._base.progress import log
from tokenbale._pipeline.output import dropped_list
from tokenbale._pipeline.plan import Plan, make_plan
from tokenbale._pipeline.run import stages_in
from tokenbale._pipeline.spec import RunSpec


def plan_to_read(spec: RunSpec, cache: str) -> Plan:
    """A plan with the smallest jobs. Its scratch files stay in the work folder, or else in `cache`, for the next call.

    `spec` comes from `resolve(request, is_stored=False)`.
    """
    dropped_list.require_free(spec)
    with stages_in(spec.execution.work_dir or cache, spec.identity, spec.execution) as stages:
        plan = make_plan(spec, stages, job_size=1)
    dropped_list.write_list(spec, plan)
    for note in (*plan.notes, *(f"Skipped {skip.where}: {skip.problem}." for skip in plan.skipped)):
        log.warning("%s", note)
    return plan
