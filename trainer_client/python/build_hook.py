"""Compiles the protos into the wheel."""

import tempfile
from importlib import resources
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileProtos(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        out = f"{self._folder.name}/protos.binpb"
        includes = [f"-I{self.root}", f"-I{resources.files('grpc_tools') / '_proto'}"]
        files = sorted(map(str, Path(self.root, "protos").glob("*.proto")))
        arguments = [*includes, "--include_imports", f"--descriptor_set_out={out}", *files]
        if protoc.main(["protoc", *arguments]) != 0:
            raise RuntimeError("the protos do not compile")
        build_data["force_include"][out] = "feedbench/protos.binpb"
