"""The bus on Apache Kafka."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError, TopicAlreadyExistsError, for_code

from roboco_common.bus import RETENTION_DAYS, Handler, Record
from roboco_common.errors import Unavailable
from roboco_common.home import Home
from roboco_common.settings.core import CoreSettings

PARTITIONS = 3
BATCH = 200
SEND_SECONDS = 20.0
STOP_SECONDS = 3.0
IDLE_MS = 5000
METADATA_MS = 15_000


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except (KafkaError, TimeoutError) as error:
        raise Unavailable("KAFKA_UNAVAILABLE", f"Kafka does not answer: {error!r}") from None


def partitions_of(topics: Sequence[str]) -> list[TopicPartition]:
    return [TopicPartition(topic, number) for topic in topics for number in range(PARTITIONS)]


async def stop(client: Any) -> None:
    # Without a broker, stop() waits for ever to flush.
    with suppress(KafkaError, TimeoutError):
        await asyncio.wait_for(client.stop(), STOP_SECONDS)
    if isinstance(client, AIOKafkaProducer):
        await client.client.close()


def security_of(settings: CoreSettings, home: Home) -> dict[str, Any]:
    """aiokafka's options for the password and for TLS."""
    password = settings.kafka_password.get_secret_value() if settings.kafka_password else None
    if not password and home.kafka_password_file.exists():
        password = home.kafka_password_file.read_text(encoding="utf-8")
    trust = ssl.create_default_context() if settings.tls else None
    if trust and home.tls_authority_file.exists():
        trust.load_verify_locations(home.tls_authority_file)
    return {
        "security_protocol": ("SASL_" if password else "") + ("SSL" if trust else "PLAINTEXT"),
        "ssl_context": trust,
        "sasl_mechanism": settings.kafka_mechanism,
        "sasl_plain_username": settings.kafka_user,
        "sasl_plain_password": password,
    }


class KafkaBus:
    name = "kafka"

    def __init__(self, servers: str, **security: Any) -> None:
        self._connection: dict[str, Any] = {"bootstrap_servers": servers, **security}
        self._producers: dict[str, AIOKafkaProducer] = {}
        self._created: set[str] = set()

    async def publish(self, topic: str, records: Sequence[Record]) -> None:
        try:
            with translated_errors():
                async with asyncio.timeout(SEND_SECONDS):
                    producer = self._producers.get(topic) or await self._start_producer(topic)
                    sent = [await producer.send(topic, record.value, record.key.encode()) for record in records]
                    await asyncio.gather(*sent)
        except Unavailable:
            # After a failed send, an idempotent producer can be out of sequence for good.
            if broken := self._producers.pop(topic, None):
                await stop(broken)
            raise

    async def consume(self, group: str, topics: Sequence[str], handle: Handler) -> None:
        async with self._consumer(group, topics) as consumer:
            consumer.subscribe(list(topics))
            while True:
                batches = await consumer.getmany(timeout_ms=IDLE_MS, max_records=BATCH)
                await handle([record.value for records in batches.values() for record in records])
                # After a rebalance the commit fails, and the partition's new owner gets the batch again.
                with suppress(CommitFailedError, IllegalStateError):
                    if batches:
                        await consumer.commit({part: records[-1].offset + 1 for part, records in batches.items()})

    async def rewind(self, group: str, topics: Sequence[str]) -> None:
        async with self._consumer(group, topics) as consumer:
            consumer.assign(partitions := partitions_of(topics))
            await consumer.commit(await consumer.beginning_offsets(partitions))

    async def lag(self, group: str, topics: Sequence[str]) -> int:
        async with self._consumer(group, topics) as consumer:
            # Otherwise aiokafka learns of one topic at a time, with a pause for each. Nothing is fetched.
            consumer.assign(partitions := partitions_of(topics))
            consumer.pause(*partitions)
            done = await asyncio.gather(*map(consumer.committed, partitions))
            first, last = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
        return sum(last[part] - max(first[part], at or 0) for part, at in zip(partitions, done, strict=True))

    async def brokers(self) -> int:
        with translated_errors():
            async with self._admin() as admin:
                return len((await admin.describe_cluster())["brokers"])

    async def close(self) -> None:
        await asyncio.gather(*map(stop, self._producers.values()))

    async def _start_producer(self, topic: str) -> AIOKafkaProducer:
        await self._create([topic])
        producer = self._producers[topic] = AIOKafkaProducer(**self._connection, enable_idempotence=True)
        await producer.start()
        return producer

    @asynccontextmanager
    async def _consumer(self, group: str, topics: Sequence[str]) -> AsyncIterator[AIOKafkaConsumer]:
        with translated_errors():
            await self._create(topics)
            consumer = AIOKafkaConsumer(
                **self._connection,
                group_id=group,
                enable_auto_commit=False,
                auto_offset_reset="earliest",
                fetch_max_wait_ms=IDLE_MS,
                # Mends a group that a lagging broker left without a topic. By default that takes five minutes.
                metadata_max_age_ms=METADATA_MS,
            )
            try:
                await consumer.start()
                yield consumer
            finally:
                await stop(consumer)

    @asynccontextmanager
    async def _admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(**self._connection)
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()

    async def _create(self, topics: Sequence[str]) -> None:
        if not (wanted := set(topics) - self._created):
            return
        replicas = min(3, await self.brokers())
        async with self._admin() as admin:
            config = {"retention.ms": str(RETENTION_DAYS * 86_400_000)}
            response = await admin.create_topics(
                [NewTopic(t, PARTITIONS, replicas, topic_configs=config) for t in wanted]
            )
            for _topic, code, *_ in response.topic_errors:
                if code not in (0, TopicAlreadyExistsError.errno):
                    raise for_code(code)()
            # A broker learns of a new topic a little later. A group that is joined before then gets none of its partitions.
            async with asyncio.timeout(SEND_SECONDS):
                while wanted - {found["topic"] for found in await admin.describe_topics() if found["partitions"]}:
                    await asyncio.sleep(0.05)
        self._created |= wanted
