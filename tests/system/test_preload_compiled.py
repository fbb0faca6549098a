"""What compiled code keeps of a rank's variables while --preload's parent loads that code."""

import subprocess

import pytest

PACKAGES = "lib/site-packages"
LIBRARY = """
    #include <stdlib.h>
    #include <string.h>
    extern char **environ;
    static const char *rank = "-1";
    int get_rank(void) { return atoi(rank); }
    static void keep_text(void) { rank = strdup(getenv("RANK")); }
    static void keep_pointer(void) { rank = getenv("RANK"); }
    static void keep_another(void) { rank = getenv("RAN") ? "1" : getenv("PATH"); }
    void keep_and_run(void) { keep_text(); system("true"); }
    /* As Cython does it. */
    void *PyImport_ImportModule(const char *);
    void *PyObject_CallMethod(void *, const char *, const char *, ...);
    const char *PyUnicode_AsUTF8(void *);
    static void ask_python(void) {
        void *os = PyImport_ImportModule("os");
        rank = PyUnicode_AsUTF8(PyObject_CallMethod(os, "getenv", "s", "RANK"));
    }
    static void copy_all(void) {
        for (char **entry = environ; *entry; entry++) {
            char *copy = strdup(*entry);
            rank = strncmp(copy, "RANK=", 5) ? rank : copy + 5;
        }
    }
    __attribute__((constructor)) static void on_load(void) { ON_LOAD; }
    /* An empty extension module, which needs none of Python's headers. */
    void *PyModuleDef_Init(void *);
    static struct { long head[5]; const char *name; long rest[16]; } module = {{1}, "module"};
    void *INIT(void) { ON_INIT; return PyModuleDef_Init(&module); }
"""
BY_IMPORT = "import keeper"
BY_CTYPES = "import ctypes; ctypes.CDLL(__file__.replace('heavy.py', 'keeper.so'))"


def build(site, place, name, on_load="", on_init=""):
    source = site.write(f"{place}/{name}.c", LIBRARY)
    macros = [f"-DON_LOAD={on_load}", f"-DON_INIT={on_init}", f"-DINIT=PyInit_{name}"]
    library = source.with_suffix(".so")
    subprocess.run(["cc", "-shared", "-fPIC", *macros, "-o", library, source], check=True)


def run(site, place, loading, names="auto", first=""):
    site.write(f"{place}/heavy.py", loading)
    shown = f"{first}import heavy, ctypes; print(ctypes.CDLL('{place}/keeper.so').get_rank())"
    options = ["-n", 2, "--bind", "none", "--preload", names]
    return site.run(*options, site.write("train.py", shown), env={"PYTHONPATH": PACKAGES})


@pytest.mark.parametrize(
    ("place", "loading", "names", "code"),
    [
        (".", BY_IMPORT, "auto", {"on_load": "keep_text()"}),
        (".", BY_IMPORT, "heavy", {"on_load": "copy_all()"}),
        (".", BY_CTYPES, "auto", {"on_load": "copy_all()"}),
        (".", BY_CTYPES, "heavy", {"on_load": "keep_text()"}),
        (".", BY_CTYPES + ".keep_and_run()", "auto", {}),
        (PACKAGES, BY_IMPORT, "auto", {"on_load": "keep_text()"}),
        (PACKAGES, BY_IMPORT, "heavy", {"on_init": "keep_text()"}),
        (PACKAGES, BY_CTYPES, "auto", {"on_load": "keep_pointer()"}),
    ],
)
def test_each_rank_has_its_own_value_in_compiled_code(here, place, loading, names, code):
    build(here, place, "keeper", **code)
    job = run(here, place, loading, names)
    assert job.lines == ["[0] 0", "[1] 1"]
    assert "--preload" in job.err and "RANK" in job.err


@pytest.mark.parametrize("copying", ["import copier", "import subprocess; subprocess.run('true')"])
def test_a_copy_of_all_variables_hides_no_lookup_of_another_library(here, copying):
    build(here, PACKAGES, "copier", on_load="copy_all()")
    build(here, PACKAGES, "keeper", on_load="keep_text()")
    assert run(here, PACKAGES, f"{copying}\n{BY_IMPORT}\n{copying}").lines == ["[0] 0", "[1] 1"]


@pytest.mark.parametrize("place", [".", PACKAGES])
def test_an_extension_that_the_script_imports_may_ask_python_for_the_rank(here, place):
    build(here, place, "keeper", on_init="ask_python()")
    assert run(here, place, "", first=f"{BY_IMPORT}\n").lines == ["[0] 0", "[1] 1"]


def test_a_lookup_in_a_failed_import_hides_no_later_lookup(here):
    build(here, PACKAGES, "keeper", on_load="keep_text()")
    here.write(
        f"{PACKAGES}/broken.py", "import ctypes; ctypes.CDLL(None).getenv(b'RANK'); import absent"
    )
    first = "try:\n    import broken\nexcept ImportError:\n    pass\n"
    assert run(here, PACKAGES, BY_IMPORT, first=first).lines == ["[0] 0", "[1] 1"]


def test_ranks_share_libraries_that_look_past_their_variables(here):
    build(here, PACKAGES, "copier", on_load="copy_all()")
    build(here, PACKAGES, "keeper", on_load="keep_another()")
    loading = "import copier, keeper, os; os.environ['RANKS'] = '2'; print('imported')"
    job = run(here, PACKAGES, loading)
    assert (job.out.count("imported"), job.err) == (1, "")


def test_a_ranks_children_get_its_variables_and_no_others(here):
    here.write(f"{PACKAGES}/heavy.py", "")
    program = here.write(
        "train.py", "import heavy, os; os.system('env | grep -e ^RANK= -e ^_RANK')"
    )
    options = ["-n", 2, "--bind", "none", "--preload", "heavy"]
    job = here.run(*options, program, env={"PYTHONPATH": PACKAGES})
    assert (job.lines, job.err) == (["[0] RANK=0", "[1] RANK=1"], "")
