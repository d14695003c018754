import subprocess
import sys


def probe(*arguments, **env):
    """Runs the command with only `env`, so that no real key is found."""
    command = [sys.executable, "-m", "gateway", "probe", *arguments]
    env |= {"AWS_EC2_METADATA_DISABLED": "true"}
    return subprocess.run(command, env=env, capture_output=True, encoding="utf-8", check=False)
