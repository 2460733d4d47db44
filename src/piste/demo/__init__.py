"""A made-up lamp shop, whose seeded traffic drives `piste demo` and the benchmarks."""
