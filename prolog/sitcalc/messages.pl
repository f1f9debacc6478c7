:- module(sitcalc_messages, [problem_text/2, problem_hint/3, is_limit/1]).
problem_text(P, T) :- format(string(T), "~q", [P]).
problem_hint(_, "", []).
is_limit(out_of_stack).
