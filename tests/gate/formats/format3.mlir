// A shardcheck golden. format = 3, jax = 0.10.2, config = "../shardcheck.toml"
module {
  a
  b
}
// fact: device order 0,1,2,...
// fact: compiler options []
// from_jax 0.12.2
// @@ after line 3, remove 1
// +  c
