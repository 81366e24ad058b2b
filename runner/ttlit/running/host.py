"""The place where a test runs: which device takes each target, and which Triton compiles."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Mapping
from contextlib import suppress

from ttlit.base.errors import NotApplicable, Unusable
from ttlit.base.targets import DEFAULT_TARGET, EMULATED_SMS, Target
from ttlit.compiler.client import Compiler
from ttlit.compiler.releases import Triton, find_triton
from ttlit.devices.device import Device
from ttlit.devices.registry import AUTO, DEVICES, NONE
from ttlit.running.options import Options


class Host:
    """Each question is asked at most once, and only when a test needs its answer."""

    device_names = tuple(DEVICES)

    def __init__(
        self,
        device: str = AUTO,
        triton: str | None = None,
        environment: Mapping[str, str] | None = None,
        timeout: float = Options.timeout,
        suite_features: Collection[str] = (),
    ) -> None:
        self.timeout, self.suite_features = timeout, suite_features
        self.troubles: dict[str, None] = {}  # of devices that `auto` had to pass over
        self._choice = device
        self._triton = triton
        self._environment = environment
        self._devices: dict[Target, Device] = {}

    @functools.cached_property
    def triton(self) -> Triton:
        return find_triton(self._triton)

    @functools.cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.triton, os.environ if self._environment is None else self._environment)

    def warm_up(self, jobs: int) -> None:
        """Starts the compiler and the devices, without waiting for them."""
        self.compiler.service.start()
        for kind in self._kinds():
            kind.warm_up(jobs)

    def triton_version(self) -> tuple[int, ...]:
        return self.triton.version_numbers

    def default_target(self) -> Target:
        return next(filter(None, (kind.own_target() for kind in DEVICES.values())), DEFAULT_TARGET)

    def _kinds(self) -> list[type[Device]]:
        if self._choice == AUTO:
            return [kind for kind in DEVICES.values() if kind.runs_passes]
        return [kind for kind in DEVICES.values() if kind.name == self._choice]

    def device_for(self, target: Target) -> Device:
        """The first of the chosen kinds that takes the target. Raises NotApplicable if none does."""
        refusal = NotApplicable(f"`--device {NONE}` launches nothing")
        for kind in self._kinds():
            try:
                return self._devices.get(target) or self._devices.setdefault(target, kind(target))
            except NotApplicable as reason:
                refusal = reason
            except Unusable as trouble:
                if self._choice != AUTO:
                    raise
                self.troubles[trouble.message] = None
        raise refusal

    def require_device(self, target: Target) -> None:
        """Refuses before the compile, where a device was chosen by name. `auto` always finds one."""
        if self._choice in DEVICES:
            self.device_for(target)

    def device_name(self, target: Target) -> str:
        return self.device_for(target).name if self._choice == AUTO else self._choice

    def num_sms(self, target: Target) -> int:
        with suppress(NotApplicable, Unusable):
            return self.device_for(target).num_sms
        return EMULATED_SMS
