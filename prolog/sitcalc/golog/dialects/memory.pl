:- module(sitcalc_memory,
          [ memory/2,                   % +Theory, -Memory
            trim_memory/1,              % +Theory
            recalled/4                  % +Memory, +Key, :Compute, -Value
          ]).

/** <module> Results that are needed at every step of a history or a program

They are kept in a trie, which finds a small key several times faster than hashing it does.
*/

:- meta_predicate recalled(+, +, 1, -).

%!  memory(+Theory, -Memory) is det.
memory(Theory, Memory) :-
    (   Theory:'$memory'(Known)
    ->  Memory = Known
    ;   trie_new(Memory),
        assertz(Theory:'$memory'(Memory))
    ).

%!  trim_memory(+Theory) is det.
%   Start afresh if the memory is full.
trim_memory(Theory) :-
    (   Theory:'$memory'(Memory),
        trie_property(Memory, node_count(Count)),
        Count > 200 000
    ->  retractall(Theory:'$memory'(_))
    ;   true
    ).

%!  recalled(+Memory, +Key, :Compute, -Value) is semidet.
%   call(Compute, Value), once for each variant of Key.
recalled(Memory, Key, Compute, Value) :-
    (   trie_lookup(Memory, Key, Known)
    ->  true
    ;   once(call(Compute, Known)),
        trie_update(Memory, Key, Known)
    ),
    Value = Known.
