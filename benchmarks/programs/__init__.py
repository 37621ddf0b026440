"""What the benchmarks start: the servers, and the generators that Wirelab is compared with."""
