"""The `ryu-manager` command: Ryu itself where it is installed, and otherwise os-ken under Ryu's name."""

import gc
import importlib
import importlib.abc
import importlib.util
import logging
import os
import signal
import sys
import warnings
from contextlib import suppress
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

import greenlet

_RENAMED = {"RyuApp": "OSKenApp", "RyuException": "OSKenException"}


class _OsKenAsRyu(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Makes `ryu.x` the very module `os_ken.x`, so that events and registries are shared."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] == "ryu" and importlib.util.find_spec(f"os_ken{name[3:]}"):
            return ModuleSpec(name, self)
        return None

    def exec_module(self, module: ModuleType) -> None:
        real = importlib.import_module(f"os_ken{module.__name__[3:]}")
        for ryu_name, own_name in _RENAMED.items():
            if hasattr(real, own_name):
                setattr(real, ryu_name, getattr(real, own_name))
        sys.modules[module.__name__] = real


def name_os_ken_ryu() -> None:
    sys.meta_path.insert(0, _OsKenAsRyu())


def main() -> None:
    # Eventlet announces its own retirement on import; the thread hub is not yet a usable successor.
    warnings.filterwarnings("ignore", r"\s*Eventlet is deprecated")
    warnings.filterwarnings("ignore", module=r"dns\.")
    logging.getLogger("alembic").setLevel(logging.WARNING)
    # Idle BLAS threads would spin on small arrays.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # At the default rate, collections walk a large network's rules over and over and find nothing.
    gc.set_threshold(200_000, 5, 10)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, partial(_interrupt, greenlet.getcurrent()))
    if importlib.util.find_spec("ryu"):
        _run_ryu()
    else:
        _run_os_ken()


def _interrupt(main_thread: greenlet.greenlet, number: int, _frame: object) -> None:
    """Ryu would log and swallow a KeyboardInterrupt raised in any green thread but the main one."""
    import eventlet

    signal.signal(number, signal.SIG_DFL)
    eventlet.kill(main_thread, KeyboardInterrupt)


def _run_ryu() -> None:
    import eventlet.wsgi

    # Ryu 4.34 imports this name, which eventlet has since removed.
    vars(eventlet.wsgi).setdefault("ALREADY_HANDLED", object())
    from ryu.cmd import manager

    manager.main()


def _run_os_ken() -> None:
    os.environ["OSKEN_HUB_TYPE"] = "eventlet"
    import eventlet

    eventlet.monkey_patch()
    name_os_ken_ryu()
    from ryu import cfg, log, utils
    from ryu.base.app_manager import AppManager
    from ryu.lib import hub

    importlib.import_module("ryu.topology.switches")  # Registers --observe-links.
    options = cfg.CONF
    options.register_cli_opts(
        [
            cfg.MultiStrOpt("app", positional=True, default=[], help="an app's module name or file"),
            cfg.ListOpt("app-lists", default=[], help="more apps, separated by commas"),
            cfg.StrOpt("pid-file", help="where to write the process ID"),
            cfg.StrOpt("user-flags", help="a Python file that registers more flags"),
        ]
    )
    if "--user-flags" in sys.argv[:-1]:
        utils.import_module(sys.argv[sys.argv.index("--user-flags") + 1])
    try:
        options(project="ryu", version=f"ryu-manager on os-ken {version('os-ken')}")
    except (cfg.ConfigFilesNotFoundError, cfg.RequiredOptError) as error:
        sys.exit(str(error))
    log.init_log()
    from mild_runtime.errors import InputError
    from mild_runtime.logs import format_logs

    with suppress(InputError):  # The app reports it.
        format_logs()
    if options.pid_file:
        Path(options.pid_file).write_text(str(os.getpid()))
    # The app manager knows apps by their real module names, and would load an aliased one twice.
    apps = [f"os_ken{app[3:]}" if app.startswith("ryu.") else app for app in options.app_lists + options.app]
    manager = AppManager.get_instance()
    try:
        manager.load_apps(apps or ["os_ken.controller.ofp_handler"])
    except ModuleNotFoundError as error:
        print(
            f"cannot load an app: {error}. Ryu's sample apps are not installed; give a file.", file=sys.stderr
        )
        sys.exit(2)
    gc.freeze()  # What the imports made is never garbage.
    try:
        hub.joinall(manager.instantiate_apps(**manager.create_contexts()))
    except KeyboardInterrupt:
        logging.getLogger(__name__).info("stopping; the switches keep their rules")
    finally:
        manager.close()
