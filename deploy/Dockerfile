# One image for every container of the stack but Jaeger. Agents build and test your projects in it too,
# so add your own toolchains to the first step.
FROM python:3.15-slim-trixie

RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        bubblewrap build-essential ca-certificates curl git nodejs npm openssh-client \
    && rm -rf /var/lib/apt/lists/*

# The host's user, so that the host's `roboco` command can read the home.
ARG UID=1000
RUN useradd --create-home --uid "$UID" roboco && install -d -o roboco -m 700 /var/lib/roboco
# A host's root has its RoboCo home in /root, and that is mounted at the same path.
RUN chmod o+x /root

RUN --mount=type=bind,target=/source,rw \
    pip install --no-cache-dir --constraint /source/requirements.txt /source

USER roboco
WORKDIR /home/roboco
RUN python -m roboco_bootstrap.container install && rm -rf .cache/rattler
