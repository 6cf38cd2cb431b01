"""Writing a team's ONNX files, with a description of their inputs and outputs."""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from marl_zoo.agents.policy import Policy
from marl_zoo.envs.errors import UserError, require_extra
from marl_zoo.exporting.actors import Actor, own_actor
from marl_zoo.storage import FORMAT, slug, write_atomically

MANIFEST_FILE = "manifest.json"
OPSET = 18


def export_policy(policy: Policy, out: str | Path) -> dict[str, Any]:
    """Write one file per agent into the new or empty folder `out`; return its manifest."""
    require_extra("onnxscript", "onnx")
    spec, out = policy.spec, Path(out).expanduser()
    if policy.centralised:
        raise UserError(
            "This policy is centralised: it reads the whole team's observations, so it has no "
            "actors to export. Export a decentralised agent, such as mappo or maddpg."
        )
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise UserError(f"{out} exists and is not an empty folder. Pick another --out.")
    stems = [slug(name) for name in spec.agents]
    if len({stem.lower() for stem in stems}) < len(stems):
        stems = [f"{index}-{stem}" for index, stem in enumerate(stems)]
    policy = policy.on(torch.device("cpu"))
    files, agents = {}, {}
    graphs: dict[object, Any] = {}
    for index, name in enumerate(spec.agents):
        actor, file = own_actor(policy, index), f"{stems[index]}.onnx"
        # Tracing takes seconds, so agents that differ only in their weights share one trace.
        shape = (actor.row, actor.rows, actor.obs_size, actor.action_size, spec.splits[index:][:1])
        if shape not in graphs:
            graphs[shape] = _trace(actor)
        model = _with_weights(graphs[shape], actor)
        agents[name] = {
            "file": file,
            "inputs": dict(map(_signature, model.graph.input)),
            "outputs": dict(map(_signature, model.graph.output)),
            **({"splits": list(spec.splits[index])} if spec.splits else {}),
            "carries_teammates": actor.rows > 1,
        }
        files[file] = model.SerializeToString()
    manifest = {
        "format": FORMAT,
        "env": spec.name,
        "env_version": spec.version,
        "note": spec.note,
        "action_kind": spec.action_kind,
        "agents": agents,
    }
    for file, content in (files | {MANIFEST_FILE: json.dumps(manifest, indent=2)}).items():
        write_atomically(out / file, content)
    return manifest


def _trace(actor: Actor) -> Any:
    example = actor.example(3)
    batch = torch.export.Dim("batch")
    # The exporter remarks on its own internals, and on packages that are not installed.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            actor.eval(),
            kwargs=example,
            dynamic_shapes={name: {0: batch} for name in example},
            output_names=["action", *["next_memory"] * ("memory" in example)],
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for part in (*model.graph.node, *model.graph.value_info, model.graph):
        # These hold stack traces, and so the paths of this machine.
        part.ClearField("metadata_props")
    return model


def _with_weights(traced: Any, actor: Actor) -> Any:
    from onnx import numpy_helper
    from onnxscript.optimizer import optimize

    model = copy.deepcopy(traced)
    tensors = dict([*actor.named_parameters(), *actor.named_buffers()])
    for stored in model.graph.initializer:
        if stored.name in tensors:
            values = tensors[stored.name].numpy(force=True)
            stored.CopyFrom(numpy_helper.from_array(values, stored.name))
    return optimize(model)


def _signature(value: Any) -> tuple[str, dict[str, Any]]:
    from onnx.helper import tensor_dtype_to_np_dtype

    tensor = value.type.tensor_type
    shape = [axis.dim_param or axis.dim_value for axis in tensor.shape.dim]
    return value.name, {"type": tensor_dtype_to_np_dtype(tensor.elem_type).name, "shape": shape}
