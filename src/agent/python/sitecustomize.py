"""The hook's way into Python: the agent has put this archive on PYTHONPATH.

A wrapper script may start any Python, so even Python 2 can run this file.
"""

import os
import site
import sys

FORK_SERVER_ARCHIVE = "/proc/self/fd/3"

archive = os.path.dirname(__file__)
hook = None
if archive == FORK_SERVER_ARCHIVE:
    import rankrun_fork_server
if sys.hexversion >= 0x03080000:
    try:
        # An import from a zip file would compile the source twice.
        loader = globals()["__loader__"]
        hook_names = {"__name__": "rankrun_hook", "__loader__": loader}
        source = loader.get_data("rankrun_hook.py")
        exec(compile(source, archive + "/rankrun_hook.py", "exec"), hook_names)
        hook = hook_names["Hook"](archive)
    except Exception:
        pass

sys.path[:] = [entry for entry in sys.path if entry != archive]
sys.path_importer_cache.pop(archive, None)
this_module = sys.modules.pop(__name__)
for name in [name for name in sys.modules if name.startswith("rankrun_")]:
    del sys.modules[name]

# Both branches run the user's own sitecustomize, which this file has hidden.
if archive == FORK_SERVER_ARCHIVE:
    if hook:
        for name in hook.sources:  # once for all ranks
            hook.compile(name)
    rankrun_fork_server.run()
else:
    site.execsitecustomize()
if hook:
    hook.start()
if __name__ not in sys.modules:  # the import then ends as if there were no such module
    sys.modules[__name__] = this_module
    absence = ImportError()
    absence.name = __name__
    raise absence
