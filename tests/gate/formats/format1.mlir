// A shardcheck golden. format = 1, jax = 0.10.2
module {
  a
  b
}
// from_jax 0.12.2
// @@ after line 3, remove 1
// +  c
