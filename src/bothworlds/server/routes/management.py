"""Routes that create, inspect, change and export experiments."""

import itertools
from urllib.parse import quote

from fastapi import FastAPI, Response
from fastapi.responses import StreamingResponse

from bothworlds.experiments import Experiment
from bothworlds.schemas import NewExperiment
from bothworlds.server import bodies
from bothworlds.server.routing import EXPERIMENT_PATH, JsonResponse
from bothworlds.server.service import Service


def add_management_routes(app: FastAPI, service: Service) -> None:
    run_call = service.pool.run_call

    async def build_summary_response(experiment: Experiment, status_code: int = 200) -> Response:
        return JsonResponse(await run_call(experiment.summary), status_code)

    @app.get("/experiments")
    async def list_experiments(archived: bool = False) -> Response:
        """List each experiment's name, status and counts."""
        experiments = await run_call(service.store.list_experiments, archived=archived)
        return JsonResponse({"experiments": experiments})

    @app.post("/experiments", status_code=201)
    async def create_experiment(body: NewExperiment) -> Response:
        """Create an experiment. An existing name is an error, never a reset."""
        experiment = await run_call(
            Experiment.create, service.store, **body.model_dump(exclude_unset=True)
        )
        await service.precompile_policy(experiment.name)
        return await build_summary_response(experiment, 201)

    @app.get(EXPERIMENT_PATH)
    async def get_summary(name: str) -> Response:
        """Return the settings, counts, estimates, verdict and history."""
        return await build_summary_response(await service.get_experiment(name))

    @app.patch(EXPERIMENT_PATH)
    async def update_experiment(name: str, body: bodies.ExperimentUpdate) -> Response:
        """Change the settings or the status. A null value restores a setting's default."""
        experiment = await service.get_experiment(name)
        await run_call(experiment.update_settings, **body.model_dump(exclude_unset=True))
        await service.precompile_policy(name)
        return await build_summary_response(experiment)

    @app.delete(EXPERIMENT_PATH, status_code=204)
    async def delete_experiment(name: str, purge: bool = True) -> None:
        """Delete the experiment and all its data, which frees its name."""
        await run_call((await service.get_experiment(name)).delete, purge=purge)
        service.evict_experiment(name)

    @app.post(EXPERIMENT_PATH + "/rollout")
    async def roll_out_arm(name: str, body: bodies.Rollout) -> Response:
        """Serve one arm to everyone. Setting the status to running undoes it."""
        experiment = await service.get_experiment(name)
        await run_call(experiment.roll_out_arm, body.arm)
        return await build_summary_response(experiment)

    @app.post(EXPERIMENT_PATH + "/keys/delete")
    async def delete_keys(name: str, body: bodies.KeyDeletion) -> Response:
        """Erase visitors' data. The keys are in the body, which proxies do not log."""
        experiment = await service.get_experiment(name)
        deleted_count = await run_call(experiment.delete_keys, body.keys, purge=body.purge)
        return JsonResponse({"deleted": deleted_count})

    @app.post(EXPERIMENT_PATH + "/arms", status_code=201)
    async def add_arm(name: str, body: bodies.NewArm) -> Response:
        experiment = await service.get_experiment(name)
        await run_call(experiment.add_arm, body.arm)
        return await build_summary_response(experiment, 201)

    @app.delete(EXPERIMENT_PATH + "/arms/{arm:any_text}")
    async def remove_arm(name: str, arm: str) -> Response:
        experiment = await service.get_experiment(name)
        await run_call(experiment.remove_arm, arm)
        return await build_summary_response(experiment)

    @app.get(EXPERIMENT_PATH + "/log.csv", response_class=StreamingResponse)
    async def download_log(name: str) -> Response:
        """Stream the settled decisions, in the format that `bothworlds evaluate` reads."""
        chunks = (await service.get_experiment(name)).iterate_csv_chunks()
        first_chunk = await run_call(chunks.__next__)  # while a failure can still set the status
        headers = {
            "Content-Disposition": format_content_disposition(f"{name}.csv"),
            "X-Content-Type-Options": "nosniff",
        }
        return StreamingResponse(itertools.chain([first_chunk], chunks), 200, headers, "text/csv")


def format_content_disposition(filename: str) -> str:
    """Name an attachment. Some clients, such as curl, read only the ASCII form."""
    encoded = quote(filename, safe="")
    return f"attachment; filename=\"{encoded}\"; filename*=UTF-8''{encoded}"
