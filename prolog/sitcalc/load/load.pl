:- module(sitcalc_load,
          [ load_sources/5              % +Theory, +Sources, +Effort, -Clauses, -Problems
          ]).
:- use_module(library(apply), [convlist/3, maplist/3]).
:- use_module(library(lists), [append/2, list_to_set/2, member/2]).
:- use_module('../theory/arithmetic', [use_exact_arithmetic/1]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/theory',
              [ axiom_head/1, stored_head/1, add_axiom/4, axiom/4, declare/3,
                declares/3, declared_name/4
              ]).
:- use_module('../language/enumerate', [solutions/4]).
:- use_module('../language/functions', [derived_function/2]).
:- use_module('../language/match', [subterm/3]).
:- use_module('../regress/actions', [with_constants/3]).
:- use_module(data, [has_arithmetic/1]).
:- use_module(reader, [read_source/4]).
:- use_module(rows, [with_rows/3, stored_or_kept/3, may_hold_arithmetic/1]).
:- autoload(folding, [folded_items/3]).

/** <module> Making a theory of its clauses

Hook: translate(+Theory, +Sources, -Items) may take over the reading of all the sources. A dialect
can declare its operators in the module Theory, use read_source/3, and give back clauses of the
theory language beside any plain ones. Clauses with `unchecked` as their VariableNames are not
linted.
*/

:- multifile translate/3.

%!  load_sources(+Theory, +Sources, +Effort, -Clauses, -Problems) is det.
%   Clauses are those that a check with this Effort, "quick" or "thorough", should look at.
load_sources(Theory, Sources, Effort, Clauses, Problems) :-
    use_exact_arithmetic(Theory),
    (   Effort == "quick"
    ->  with_rows(Theory, Rows, load_items(Theory, Sources, stored_or_kept(Rows), Items, Problems))
    ;   load_items(Theory, Sources, =, Items, Problems)
    ),
    convlist(checked_clause, Items, Clauses).

:- meta_predicate load_items(+, +, 2, -, -).

load_items(Theory, Sources, Keep, Items, Problems) :-
    (   translate(Theory, Sources, Items)
    ->  true
    ;   maplist(read_source(Theory, Keep), Sources, Lists),
        append(Lists, Read),
        (   member(Item, Read),
            has_arithmetic(Item)
        ->  folded_items(Theory, Read, Items)
        ;   Items = Read
        )
    ),
    add_items(Theory, Items, Problems).

checked_clause(clause(Head, Body, Place, Given), clause(Head, Body, Place, Names)) :-
    Given \== unchecked,
    ( Given == stored -> Names = [] ; Names = Given ).

% Predicates are declared first, so that one which hides a built-in does so in every body.
add_items(Theory, Items, Problems) :-
    (   memberchk(directive(_, _), Items)
    ->  declare(Theory, option, directives),
        forall(clause(Theory:define(_, _), true, Row), declare(Theory, adopted, Row))
    ;   true
    ),
    findall(Problem,
            ( member(Stage, [declare_item, add_item, initialize_item]),
              member(Item, Items),
              catch(for_its_problem(Stage, Item, Theory), sitcalc(Place, Cause), true),
              Problem = sitcalc(Place, Cause)
            ),
            Problems),
    forall(names_of(Kind, Named, Head), declare_names(Theory, Items, Kind, Named, Head)).

% Does the work and fails, unless it throws.
for_its_problem(Stage, Item, Theory) :-
    call(Stage, Item, Theory),
    !,
    fail.

declare_item(clause(Head, _, Place, _), Theory) :-
    (   axiom_head(Head)
    ->  forall(taken_apart(Head, Pattern), declare(Theory, symbol, Pattern))
    ;   at(Place, declare_predicate(Theory, Head))
    ).

% After `ssa(packed(X), do(wrap(X)), true)`, `wrap(1)` is a compound symbol and no angle.
taken_apart(Head, Pattern) :-
    (   matched_part(Head, Subject, _, _)
    ;   Head =.. [fluent, Subject|_]
    ),
    subterm(Subject, [_|_], Pattern),
    compound(Pattern),
    \+ ground(Pattern),
    functor(Pattern, Name, Arity),
    derived_function(Name, Arity).

declare_predicate(Theory, Head) :-
    \+ declares(Theory, predicate, Head),
    functor(Head, Name, Arity),
    (   current_predicate(system:Name/Arity)
    ->  redefine_system_predicate(Theory:Head)
    ;   true
    ),
    dynamic(Theory:Name/Arity),
    declare(Theory, predicate, Head).

add_item(sitcalc(Place, Problem), _) :-
    throw(sitcalc(Place, Problem)).
add_item(clause(_, _, _, Names), Theory) :-
    Names == stored,
    !,
    declare(Theory, axiom, define).
add_item(clause(Head, Body, Place, _), Theory) :-
    at(Place, assertz(Theory:(Head :- Body), Reference)),
    stored_head(Head),
    adopt(Theory, Head, Body, Reference, Place).
add_item(directive(Goal, Place), Theory) :-
    \+ initialization_goal(Goal, _),
    run_directive(Theory, Goal, Place).

initialize_item(directive(Directive, Place), Theory) :-
    initialization_goal(Directive, Goal),
    run_directive(Theory, Goal, Place).

initialization_goal(initialization(Goal), Goal).
initialization_goal(initialization(Goal, _), Goal).

run_directive(Theory, Goal, Place) :-
    at(Place, ( Theory:Goal -> true ; refuse(directive_failed(Goal)) )),
    forall(made_by_directive(Theory, Head), declare(Theory, predicate, Head)),
    forall(( axiom_head(Head),
             clause(Theory:Head, Body, Reference),
             \+ declared_name(Theory, adopted, Reference, 0)
           ),
           adopt(Theory, Head, Body, Reference, Place)).

% A directive may assert axioms, which must then be told from those that are stored already.
adopt(Theory, Head, Body, Reference, Place) :-
    (   declared_name(Theory, option, directives, 0)
    ->  declare(Theory, adopted, Reference)
    ;   true
    ),
    (   matched_part(Head, Written, Folded, Constants),
        compound(Written),
        may_hold_arithmetic(Written)
    ->  at(Place, with_constants(Theory, Written, Constants))
    ;   Folded = Head
    ),
    add_axiom(Theory, Folded, Body, Place).

% What a head is matched against has its arithmetic done, so `turn(pi / 2)` must have it done too.
matched_part(action(A), A, action(B), B).
matched_part(poss(A, E), A, poss(B, E), B).
matched_part(ssa(F, A, E), A, ssa(F, B, E), B).
matched_part(likelihood(A, E), A, likelihood(B, E), B).
matched_part(reading(A, Z, E), A, reading(B, Z, E), B).
matched_part(noise(A, Y, E), A, noise(B, Y, E), B).
matched_part(reward(A, E), A, reward(B, E), B).
matched_part(define(A, E), A, define(B, E), B).

made_by_directive(Theory, Head) :-
    current_predicate(Theory:Name/Arity),
    \+ sub_atom(Name, 0, _, _, $),
    \+ memberchk(Name, [halt, abort, catch]),
    functor(Head, Name, Arity),
    \+ axiom_head(Head),
    predicate_property(Theory:Head, dynamic),
    \+ predicate_property(Theory:Head, imported_from(_)).

names_of(fluent, F, fluent(F, _)).
names_of(define, Head, define(Head, _)).
names_of(parameter, Name, parameter(Name, _)).
names_of(action, A, action(A)).

% In `fluent(F) :- member(F, [x, y])` only the body knows the names.
declare_names(Theory, Items, Kind, Named, Head) :-
    findall(Name/Arity,
            ( naming(Theory, Items, Head, Body),
              (   nonvar(Named)
              ->  true
              ;   catch(solutions(Theory, Named, Body, All), error(_, _), fail),
                  member(Named, All)
              ),
              callable(Named),
              functor(Named, Name, Arity)
            ),
            Found),
    list_to_set(Found, Names),
    forall(( member(Name/Arity, Names), functor(General, Name, Arity) ),
           declare(Theory, Kind, General)).

% One item names a whole table. What a directive has asserted is only in the store.
naming(Theory, Items, Head, Body) :-
    (   Head = define(_, _),
        \+ declared_name(Theory, option, directives, 0)
    ->  member(clause(Head, Body, _, _), Items)
    ;   axiom(Theory, Head, Body, _)
    ).
