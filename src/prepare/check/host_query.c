#include "prepare/check/host_query.h"

/* Importing a framework takes seconds, so its version is read off the names of its files. */
static char python_part[] =
    "import importlib.util, os, re, sys\n"
    "if sys.argv[1] and not importlib.util.find_spec(sys.argv[1].split('.')[0]): "
    "print('no-module=1')\n"
    "print('python=%d.%d.%d' % sys.version_info[:3])\n"
    "for place in filter(os.path.isdir, sys.path):\n"
    "    for name in sorted(os.listdir(place)):\n"
    "        found = "
    "re.match(r'([a-z0-9]+)(_cpu|_gpu|_rocm|_cu\\d+)?-(\\d[^-]*)(-py.*)?\\."
    "(dist|egg)-info$', name.lower())\n"
    "        if found: print('package-%s=%s' % found.group(1, 3))\n";

static char inside[] = "python=$(command -v \"$1\" || command -v python3 || command -v python) && "
                       "{ \"$python\" -c \"$2\" \"$3\" || echo python=broken; }; shift 3; "
                       "df -Pk /dev/shm | { read _; read _ _ _ free _ && echo \"shm=$free\"; }; "
                       "i=0; for path; do [ -r \"$path\" ] || echo absent=$i; i=$((i + 1)); done";

/* An editable package may be missing from sys.path. Its direct_url.json says where it is. */
static char python_places[] =
    "import glob, json, os, sys, urllib.parse\n"
    "print('file=' + sys.executable)\n"
    "for place in filter(os.path.isdir, sys.path):\n"
    "    if place.endswith('-packages'):\n"
    "        print('library=' + place)\n"
    "        for record in glob.glob(glob.escape(place) + '/*.dist-info/direct_url.json'):\n"
    "            found = json.load(open(record))\n"
    "            if found.get('dir_info', {}).get('editable'):\n"
    "                root = urllib.parse.unquote(urllib.parse.urlparse(found['url']).path)\n"
    "                print('root=%s\\nroot=%s/src' % (root, root))\n"
    "    elif not place.startswith(os.path.dirname(os.__file__)): print('root=' + place)\n";

static char places[] =
    "echo \"directory=$PWD\"; python=$(command -v \"$1\" || command -v python) && \"$python\" -c "
    "\"$2\"; "
    "ldd \"$3\" | sed -n '/=> \\/\\(usr\\/\\)*lib/d; s/.*=> \\(\\/.*\\) (0x.*/file=\\1/p'; "
    "IFS=:; for place in $PATH $LD_LIBRARY_PATH; do case $place in "
    "  /bin|/sbin|/lib|/lib64|/usr/*) ;; *) [ -e \"$place/../conda-meta\" ] || echo "
    "\"root=$place\";; esac; done";

static char outside[] =
    "while read name size _; do case $name in "
    "  MemTotal:) echo memory=$size;; MemAvailable:) echo available=$size;; esac; done "
    "</proc/meminfo; "
    "echo kernel=$(uname -r); sed -n '/^model name/{s/^[^:]*: /cpu=/p;q}' /proc/cpuinfo; "
    "if command -v nvidia-smi >/dev/null; then "
    "  nvidia-smi --query-gpu=driver_version --format=csv,noheader | sed 's/^/driver=/; q'; "
    "  nvidia-smi --query-gpu=name --format=csv,noheader | sed 's/^/gpu=/; q'; "
    "  nvidia-smi --query-compute-apps=gpu_uuid,pid,process_name --format=csv,noheader | "
    "    while IFS=', ' read -r uuid pid name; do case $uuid in GPU-*|MIG-*) "
    "      echo \"busy=$uuid $name (pid $pid, of $(stat -c %U \"/proc/$pid\" || echo another "
    "container))\";; esac; done; "
    "fi; "
    "for module in amdgpu habanalabs; do "
    "  [ ! -r /sys/module/$module/version ] || echo \"driver=$(cat /sys/module/$module/version)\"; "
    "done; "
    "for entry in /sys/class/kfd/kfd/proc/*; do pid=${entry##*/}; [ ! -d \"$entry/queues\" ] || "
    "  echo \"busy=- $(cat \"/proc/$pid/comm\") (pid $pid, of $(stat -c %U \"/proc/$pid\"))\"; "
    "done; "
    "[ -z \"$1\" ] || { mpirun --version || mpiexec --version; } | "
    "  sed -n 's/^[^0-9]*\\([0-9][0-9]*\\.[0-9.]*\\).*/mpi=\\1/p' | sed q";

void host_query_start_places(struct remote_exec *remote, size_t host)
{
    const struct host_facts *facts = &remote->targets[host].facts;
    struct strv argv = remote_exec_enter_as_rank(facts, DEVICE_NONE, places);
    strv_add_each(&argv, python_places, facts->program ? facts->program : "");
    remote_exec_start(remote, host, &argv, NULL);
    strv_free(&argv);
}

void host_query_start_inside(struct remote_exec *remote, size_t host, const struct strv *paths)
{
    struct strv argv = remote_exec_enter_as_rank(&remote->targets[host].facts, DEVICE_NONE, inside);
    strv_add(&argv, python_part);
    strv_add(&argv, remote->setting.job->module ? remote->setting.job->module : "");
    strv_add_all(&argv, paths);
    remote_exec_start(remote, host, &argv, NULL);
    strv_free(&argv);
}

void host_query_start_outside(struct remote_exec *remote, size_t host, bool has_mpi)
{
    struct strv argv = {0};
    strv_add_each(&argv, "/bin/sh", "-c", outside, "sh", has_mpi ? "mpi" : "");
    remote_exec_start(remote, host, &argv, NULL);
    strv_free(&argv);
}

void host_query_gather(struct remote_exec *remote, millis timeout, struct strv *answers)
{
    remote_exec_wait(remote, timeout);
    for (size_t i = 0; i < remote->count; i++)
        if (remote_exec_can_use(remote, i))
            strv_add_split(&answers[i], buffer_text(&remote->targets[i].output[STREAM_OUT]), '\n');
}
