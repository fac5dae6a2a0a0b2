"""One real Apache Kafka node in KRaft mode, from the jars in Maven Central."""

import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from roboco_bootstrap.children import Command, Process, child, last_words, locked, reserved_port, run, until_ready
from roboco_bootstrap.programs import cached, program
from roboco_common.errors import SetupError
from roboco_common.home import write_private

VERSION = "4.4.0"
OLDEST_JAVA = 25
CLUSTER_ID = "cm9ib2NvLWxvY2FsLWthZg"
USER, MECHANISM = "roboco", "SCRAM-SHA-256"
UTF8 = {"LC_ALL": "C.UTF-8"}
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion><groupId>roboco</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
"""
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "inter.broker.listener.name": "CLIENTS",
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    # An event leaves its outbox once Kafka has it, and no second node would make up for a power cut.
    "log.flush.interval.messages": "1",
    "log.cleaner.dedupe.buffer.size": "8388608",
}
JVM = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


@dataclass(frozen=True)
class Kafka:
    """Enter `running()` again after it has ended, and the node is back on the same port with the same data."""

    folder: Path
    port: int
    controller_port: int
    bind: str = "127.0.0.1"
    # The host name that the node tells clients to use.
    name: str = "127.0.0.1"
    # Without one, anybody who can reach a port is let in.
    password: str | None = None
    # A PEM file with a private key and its certificate, and the authority that signed it.
    tls: tuple[Path, Path] | None = None

    @property
    def servers(self) -> str:
        return f"{self.name}:{self.port}"

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Process]:
        """Yields once the node serves clients."""
        jvm = await install_kafka()
        config, log = self.folder / "server.properties", self.folder / "kafka.log"
        busy = f"Another Kafka is using {self.folder}. Stop the RoboCo that started it."
        async with locked(self.folder / "lock", patience=30, busy=busy) as lock:
            write_private(
                config, "".join(f"{key}={_escaped(value)}\n" for key, value in self._properties().items())
            )
            if not (self.folder / "data" / "meta.properties").exists():
                await self._format(jvm, config)
            log.write_bytes(b"")
            async with child(
                [*jvm, "kafka.Kafka", config], log=log, env=UTF8, holding=[lock], grace=30
            ) as process:
                if not await until_ready(process, lambda: b"Kafka Server started" in log.read_bytes()):
                    raise SetupError(f"Kafka did not start. The end of {log}:\n{last_words(log)}")
                yield process

    async def _format(self, jvm: Command, config: Path) -> None:
        # Java reads these from a file, which keeps the password out of the process list.
        arguments = self.folder / "format.arguments"
        user = f"--add-scram {MECHANISM}=[name={USER},password={self.password}]" if self.password else ""
        write_private(arguments, f"kafka.tools.StorageTool format --cluster-id {CLUSTER_ID} {user}")
        await run(
            [*jvm, f"@{arguments}", "--config", config],
            log=self.folder / "format.log",
            env=UTF8,
            failure=f"Could not prepare {self.folder} for Kafka.",
        )

    def _properties(self) -> dict[str, str]:
        login = "SASL_" if self.password else ""
        wire = "SSL" if self.tls else "PLAINTEXT"
        properties = {
            **SINGLE_NODE,
            "log.dirs": str(self.folder.absolute() / "data"),
            "listeners": f"CLIENTS://{self.bind}:{self.port},CONTROLLER://127.0.0.1:{self.controller_port}",
            "advertised.listeners": f"CLIENTS://{self.servers}",
            "listener.security.protocol.map": f"CLIENTS:{login}{wire},CONTROLLER:{login}PLAINTEXT",
            "controller.quorum.voters": f"1@127.0.0.1:{self.controller_port}",
        }
        if self.password:
            module, account = "org.apache.kafka.common.security", f'username="{USER}" password="{self.password}"'
            properties |= {
                "sasl.enabled.mechanisms": MECHANISM,
                "sasl.mechanism.inter.broker.protocol": MECHANISM,
                f"listener.name.clients.{MECHANISM.lower()}.sasl.jaas.config": (
                    f"{module}.scram.ScramLoginModule required {account};"
                ),
                # SCRAM's users are kept by the controller, so the way in to the controller cannot depend on them.
                "sasl.mechanism.controller.protocol": "PLAIN",
                "listener.name.controller.sasl.enabled.mechanisms": "PLAIN",
                "listener.name.controller.plain.sasl.jaas.config": (
                    f'{module}.plain.PlainLoginModule required {account} user_{USER}="{self.password}";'
                ),
            }
        if self.tls:
            for store, file in zip(("keystore", "truststore"), self.tls, strict=True):
                properties |= {f"ssl.{store}.type": "PEM", f"ssl.{store}.location": str(file)}
        return properties


def _escaped(value: str) -> str:
    """Java reads a properties file as Latin-1, with the escapes that JSON has."""
    return json.dumps(value)[1:-1]


@contextmanager
def kafka_node(folder: Path) -> Iterator[Kafka]:
    """A node that is not running yet, with two free loopback ports kept for it."""
    with reserved_port() as port, reserved_port() as controller_port:
        yield Kafka(folder, port, controller_port)


@asynccontextmanager
async def local_kafka(folder: Path) -> AsyncIterator[str]:
    """Runs a node on a free loopback port, and yields its bootstrap servers."""
    with kafka_node(folder) as kafka:
        async with kafka.running():
            yield kafka.servers


async def install_kafka() -> Command:
    """The command that runs one of Kafka's classes."""
    java = await _java()
    return [java, *JVM, "-cp", await _jars(java) / "*"]


async def _java() -> Path:
    """The machine's Java if it is new enough, else conda-forge's."""
    java = (await program("java")).resolve()
    release = java.parent.parent / "release"
    version = re.search(r'JAVA_VERSION="(\d+)', release.read_text()) if release.exists() else None
    if version and int(version[1]) >= OLDEST_JAVA:
        return java
    return (await program("java", system=False)).resolve()


async def _jars(java: Path) -> Path:
    async def resolve(folder: Path, lock: int) -> None:
        (folder / "pom.xml").write_text(POM)
        repository = folder / "repository"
        goal = [COPY_JARS, "-DoutputDirectory=lib", "-DincludeScope=runtime", f"-Dmaven.repo.local={repository}"]
        await run(
            [await program("mvn"), "--batch-mode", "--quiet", "--file", folder / "pom.xml", *goal],
            log=folder / "install.log",
            env={**os.environ, "JAVA_HOME": str(java.parent.parent)},
            holding=[lock],
            failure="Could not download Kafka from Maven Central. Check the network and the disk, then try again.",
        )
        shutil.rmtree(repository)

    return await cached(f"kafka-{VERSION}", resolve) / "lib"
