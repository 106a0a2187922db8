"""A DNS server on loopback that stands in for a headless Service."""

import socket
import socketserver
import struct
import threading

HEADER_BYTES = 12
TYPE_A = CLASS_IN = 1
AUTHORITATIVE_ANSWER = 0x8400
THE_QUESTIONS_NAME = 0xC000 | HEADER_BYTES  # a pointer


class Nameserver(socketserver.UDPServer):
    """Gives `hosts` as the IPv4 addresses of any name."""

    def __init__(self, hosts: list[str]):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.hosts = hosts
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def finish_request(self, request: tuple[bytes, socket.socket], client_address: tuple[str, int]) -> None:
        query, channel = request
        question = query[HEADER_BYTES : query.index(0, HEADER_BYTES) + 5]  # a name, a zero, a type and a class
        hosts = self.hosts if question.endswith(struct.pack("!HH", TYPE_A, CLASS_IN)) else []
        header = query[:2] + struct.pack("!5H", AUTHORITATIVE_ANSWER, 1, len(hosts), 0, 0)
        record = struct.pack("!HHHIH", THE_QUESTIONS_NAME, TYPE_A, CLASS_IN, 5, 4)
        channel.sendto(header + question + b"".join(record + socket.inet_aton(host) for host in hosts), client_address)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
