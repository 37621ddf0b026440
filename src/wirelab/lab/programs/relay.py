"""Passes the lab's containers' connections from Docker's bridge to the same port on loopback.

Usage: relay HOST PORT FOLDER, where FOLDER is that of the lab's Compose file.
"""

import asyncio
import contextlib
import sys

from wirelab.lab.containers import addresses_of_lab


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.write_eof()


async def main(host: str, port: int, folder: str) -> None:
    known: set[str] = set()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            # Any container on the machine can reach the bridge, and the helper listens on loopback to keep them out.
            if (peer := writer.get_extra_info("peername")[0]) not in known:
                known.update(await asyncio.to_thread(addresses_of_lab, folder) if peer != host else ())
            if peer not in known:
                return
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            with contextlib.closing(far_writer):
                await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    await (await asyncio.start_server(relay, host, port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), sys.argv[3]))
