:- module(sitcalc_memo,
          [ remembered/4,               % +Theory, +Key, :Compute, -Value
            memoized/3,                 % +Key, :Compute, -Term
            forget_memos/0
          ]).

/** <module> The two caches: one lasts as long as a theory, and one as long as a request
*/

:- meta_predicate remembered(+, +, 1, -), memoized(+, 1, -).

%!  remembered(+Theory, +Key, :Compute, -Value) is det.
%   call(Compute, Value), once for each variant of Key while the theory's memory is not full.
remembered(Theory, Key, Compute, Value) :-
    variant_sha1(Key, Hash),
    (   Theory:'$remembered'(Hash, Known)
    ->  true
    ;   call(Compute, Known),
        (   predicate_property(Theory:'$remembered'(_, _), number_of_clauses(10000))
        ->  retractall(Theory:'$remembered'(_, _))
        ;   true
        ),
        assertz(Theory:'$remembered'(Hash, Known))
    ),
    Value = Known.

%!  memoized(+Key, :Compute, -Term) is det.
%   call(Compute, Term), once for each ground Key until forget_memos/0.
memoized(Key, Compute, Term) :-
    memos(Trie),
    (   trie_lookup(Trie, Key, Known)
    ->  true
    ;   once(call(Compute, Known)),
        trie_update(Trie, Key, Known)
    ),
    Term = Known.

memos(Trie) :-
    (   nb_current(sitcalc_memos, Known)
    ->  Trie = Known
    ;   trie_new(Trie),
        nb_setval(sitcalc_memos, Trie)
    ).

%!  forget_memos is det.
forget_memos :-
    memos(Trie),
    nb_delete(sitcalc_memos),
    trie_destroy(Trie).
