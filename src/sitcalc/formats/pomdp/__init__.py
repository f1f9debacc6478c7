"""POMDPs and MDPs in Cassandra's format, which pomdp-solve defines."""
