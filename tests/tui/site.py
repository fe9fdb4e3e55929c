"""Saved output of a small Slurm cluster, for tests that change it or compare whole screens."""

NOW = 1_772_442_000
JOB = (
    "JobId=7001 JobName={name} UserId=alice(2001) GroupId=ml(2000) JobState=RUNNING Reason=None "
    "SubmitTime=1772438000 StartTime=1772438400 Partition=gpu NodeList=g1 NumNodes=1 JOB_GRES=gpu:a100:2 "
    "  Nodes=g1 CPU_IDs=0-7 Mem=64000 GRES=gpu:a100:2(IDX:0-1) TresPerNode=gres:gpu:a100:2\n"
)
CARDS = "index, uuid, pci.bus_id, memory.total [MiB], memory.used [MiB], utilization.gpu [%], name\n"
APPS = "gpu_uuid, pid, used_gpu_memory [MiB], process_name\n"


def uuid(host, index):
    return f"GPU-{host[1:] * 8}-aaaa-4bbb-8ccc-{index:012}"


def write_site(folder, leaks=("g2", "g3"), job="train", program="python3"):
    """Job 7001 runs on g1, each of `leaks` has lost two GPUs, and a stray process is on a free card of g4.

    Returns the console's source options.
    """
    used = dict.fromkeys(("g1", *leaks), "2(IDX:0-1)")
    processes = {"g1": {0: (4101, 7001), 1: (4102, 7001)}, "g2": {}, "g3": {}, "g4": {3: (4242, 6990)}}
    files = {"jobs.txt": JOB.format(name=job), "nodes.txt": "", "gres.conf": "AutoDetect=nvml\n"}
    for host, on_card in processes.items():
        files["nodes.txt"] += (
            f"NodeName={host} CPUAlloc={8 if on_card and host in used else 0} CPUTot=32 Gres=gpu:a100:4 "
            f"GresUsed=gpu:a100:{used.get(host, '0(IDX:N/A)')} Version=22.05.8 "
            f"State={'MIXED' if host == 'g1' else 'IDLE'} Partitions=gpu\n"
        )
        cards, apps = CARDS, APPS
        for index, bus in enumerate(("18", "2A", "3A", "5D")):
            load = "40960 MiB, 90 %" if index in on_card else "0 MiB, 0 %"
            cards += f"{index}, {uuid(host, index)}, 00000000:{bus}:00.0, 81920 MiB, {load}, NVIDIA A100-SXM4-80GB\n"
        for index, (pid, owner) in on_card.items():
            apps += f"{uuid(host, index)}, {pid}, 40960 MiB, {program}\n"
            files[f"hosts/{host}/proc/{pid}/cgroup"] = f"0::/system.slice/slurmstepd.scope/job_{owner}/step_0\n"
        files |= {f"hosts/{host}/gpus.csv": cards, f"hosts/{host}/apps.csv": apps}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return {"paths": (str(folder),), "as_of": NOW}
