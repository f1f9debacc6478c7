:- module(sitcalc_rows,
          [ with_rows/3,                % +Theory, -Rows, :Load
            stored_or_kept/3,           % +Rows, +Item, -Kept
            may_hold_arithmetic/1       % +Head
          ]).
:- use_module(library(apply), [maplist/2]).
:- use_module('../theory/theory', [add_row/3, declare/3, declared_name/4]).
:- use_module('../language/distributions', [distribution/2]).

/** <module> Rows of constants, which are most of a large theory

Loading could find no fault in `define(risk(wet, 2), bernoulli(0.3))` but in the name of the table.
So such a row is stored as soon as it is read. Only the first of each table goes on as an item, with
`stored` for its VariableNames.

Clauses must keep their order. A table is therefore `mixed` from its first clause of another kind,
and all are from the first directive. Their later rows are loaded like any other clause.
*/

:- meta_predicate with_rows(+, -, 0).

%!  with_rows(+Theory, -Rows, :Load) is det.
%   While Load runs, Rows has the state of each table, and the heads and the symbols of the rows.
with_rows(Theory, Rows, Load) :-
    Rows = rows(Theory, Tables, Heads, Symbols),
    setup_call_cleanup(maplist(trie_new, [Tables, Heads, Symbols]),
                       ( once(Load), declare_tables(Rows) ),
                       maplist(trie_destroy, [Tables, Heads, Symbols])).

%!  stored_or_kept(+Rows, +Item, -Kept) is semidet.
%   Fails if Item has been stored and needs nothing else.
stored_or_kept(Rows, clause(Row, Body, Place, Names), Kept) :-
    Row = define(Head, Expression),
    compound(Head),
    Names \== stored,
    !,
    Rows = rows(Theory, Tables, Heads, Symbols),
    compound_name_arity(Head, Name, Arity),
    (   trie_lookup(Tables, Name/Arity, State)
    ->  true
    ;   State = new
    ),
    (   State \== mixed,
        Body-Names == true-[],
        \+ trie_lookup(Tables, all, mixed),
        \+ may_hold_arithmetic(Head),
        is_constant(Expression, Symbols),
        trie_insert(Heads, Head)
    ->  add_row(Theory, Row, Place),
        State == new,
        trie_insert(Tables, Name/Arity, constant),
        Kept = clause(Row, Body, Place, stored)
    ;   trie_update(Tables, Name/Arity, mixed),
        Kept = clause(Row, Body, Place, Names)
    ).
stored_or_kept(rows(_, Tables, _, _), Item, Item) :-
    (   ( Item = directive(_, _) ; Item = clause(define(Head, _), _, _, _), var(Head) )
    ->  trie_update(Tables, all, mixed)
    ;   true
    ).

%!  may_hold_arithmetic(+Head) is semidet.
may_hold_arithmetic(Head) :-
    arg(_, Head, Argument),
    (   atom(Argument)
    ->  Argument == pi
    ;   \+ integer(Argument)
    ),
    !.

is_constant(Expression, Symbols) :-
    (   \+ compound(Expression)
    ->  is_value(Expression, Symbols)
    ;   Expression = categorical(Pairs)
    ->  is_list(Pairs),
        Pairs \== [],
        constant_pairs(Pairs, Symbols)
    ;   compound_name_arguments(Expression, Name, Parameters),
        length(Parameters, Arity),
        distribution(Name, Arity),
        \+ memberchk(Name, [mixture, multivariate_normal]),
        maplist(rational, Parameters)
    ).

constant_pairs([], _).
constant_pairs([::(Weight, Value)|Pairs], Symbols) :-
    rational(Weight),
    is_value(Value, Symbols),
    constant_pairs(Pairs, Symbols).

is_value(Value, Symbols) :-
    (   atom(Value)
    ->  ( trie_insert(Symbols, Value) -> true ; true )
    ;   rational(Value)
    ).

% A `table` has nothing but rows of constants, each with a head of its own. That is known only
% once the theory is loaded, since a symbol may turn out to be the name of a fluent.
declare_tables(rows(Theory, Tables, _, Symbols)) :-
    (   \+ trie_lookup(Tables, all, mixed),
        \+ ( trie_gen(Symbols, Symbol),
             declared_name(Theory, Kind, Symbol, 0),
             memberchk(Kind, [fluent, define])
           )
    ->  forall(( trie_gen(Tables, Name/Arity, constant), functor(Head, Name, Arity) ),
               declare(Theory, table, Head))
    ;   true
    ).
