:- module(sitcalc_decisions,
          [ decide/3                    % +Rows, +Default, -Term
          ]).
:- use_module(library(apply), [foldl/4, maplist/3]).
:- use_module(library(pairs), [group_pairs_by_key/2]).
:- use_module(terms, [build/3]).

/** <module> A table of conditions and results, as one term
*/

%!  decide(+Rows, +Default, -Term) is det.
%   Rows are pairs Tests-Result, and Term is the Result of the first row whose Tests all hold.
%   Neighbours that compare one key with constants become one `case`, or one `in`.
decide([], Default, Default).
decide([Tests-Result|Rows], Default, Term) :-
    (   Tests == []
    ->  Term = Result
    ;   Tests = [apply(=, [Key, value(_)])|_]
    ->  keyed([Tests-Result|Rows], Key, Keyed, Others),
        decide(Others, Default, Otherwise),
        (   Others = [[_|_]-_|_],
            memberchk(_-([_|_]-_), Keyed)
        ->  % A copy of the other rows in each branch would grow exponentially.
            maplist(as_test, Keyed, KeyedTests),
            by_key(Key, KeyedTests, value(false), Matches),
            by_key(Key, Keyed, Default, Found),
            build(if, [Matches, Found, Otherwise], Term)
        ;   by_key(Key, Keyed, Otherwise, Term)
        )
    ;   build(and, Tests, Condition),
        decide(Rows, Default, Otherwise),
        build(if, [Condition, Result, Otherwise], Term)
    ).

keyed([[apply(=, [Key, value(V)])|Tests]-Result|Rows], Key, [V-(Tests-Result)|Keyed], Others) :-
    !,
    keyed(Rows, Key, Keyed, Others).
keyed(Others, _, [], Others).

as_test(Value-(Tests-_), Value-(Tests-value(true))).

by_key(Key, Keyed, Otherwise, Term) :-
    keysort(Keyed, Sorted),
    group_pairs_by_key(Sorted, Groups),
    foldl(branch(Otherwise), Groups, Branches, [Otherwise]),
    cases(Key, Branches, Term).

branch(Otherwise, Value-Rows, Branches, Rest) :-
    decide(Rows, Otherwise, Term),
    (   Term == Otherwise
    ->  Branches = Rest
    ;   Branches = [value(Value), Term|Rest]
    ).

cases(Key, Branches, Term) :-
    (   members(Branches, Members),
        Members \== []
    ->  build(in, [Key|Members], Term)
    ;   Branches = [Match, Then, Else]
    ->  build(if, [apply(=, [Key, Match]), Then, Else], Term)
    ;   build(case, [Key|Branches], Term)
    ).

members([value(false)], []).
members([Member, value(true)|Branches], [Member|Members]) :-
    members(Branches, Members).
