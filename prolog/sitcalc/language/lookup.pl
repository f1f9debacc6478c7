:- module(sitcalc_lookup,
          [ precondition/4              % +Scope, +Action, -Term, -Place
          ]).
:- use_module(library(apply), [maplist/2, maplist/3]).
:- use_module(library(lists), [append/2, member/2]).
:- use_module(library(pairs), [pairs_keys/2, pairs_values/2]).
:- use_module('../theory/irrationals', [snapped/3]).
:- use_module('../theory/memo', [memoized/3]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/theory', [axiom/4, declares/3, declared_name/4]).
:- use_module(abbreviations, [definitions/3, deeper/4]).
:- use_module(decisions, [decide/3]).
:- use_module(domains, [possible_values/3]).
:- use_module(enumerate, [listed/4]).
:- use_module(expand, [expand/4, argument_structure/3, built_in/2]).
:- use_module(fluents, [fluent_declaration/4, fluent_instances/3]).
:- use_module(match,
              [ applies/4, holes/3, equations/3, is_open/1, bare/2, call_known/2,
                inspect_holes/1
              ]).
:- use_module(terms, [build/3, leaves/2, share/2]).
:- autoload(unfold, [unfolded/3]).

/** <module> What the names of a theory mean

A fluent, table or predicate whose arguments depend on the state, as in `open(pos)`, becomes a
choice among its ground instances.
*/

sitcalc_expand:construct(poss(Action), Scope, _, Term) :-
    possible(Scope, Action, Term).

% The first argument is `parameter`, `fluent`, `define` or `predicate`, or else `symbol`.
sitcalc_expand:look_up(parameter, Name, _, _, parameter(Name)) :- !.
sitcalc_expand:look_up(symbol, Expression, Scope, _, Term) :-
    !,
    argument_structure(Scope, Expression, Structure),
    constant(Structure, Scope, Term).
sitcalc_expand:look_up(Meaning, Expression, Scope, Kind, Term) :-
    argument_structure(Scope, Expression, Head),
    holes(Head, Skeleton, Holes),
    (   Holes \== [],
        Scope = scope(_, lint(_), _)
    ->  Term = unknown
    ;   meaning(Meaning, Head, Skeleton, Holes, Scope, Kind, Term)
    ).

meaning(fluent, F, _, [], scope(Theory, _, _), _, fluent(F)) :-
    !,
    (   fluent_declaration(Theory, F, _, _)
    ->  true
    ;   refuse(not_fluent(F, Theory))
    ).
meaning(fluent, Head, Skeleton, Holes, scope(Theory, _, _), _, Term) :-
    inspect_holes(Holes),
    (   fluent_instances(Theory, Skeleton, Fluents)
    ->  true
    ;   all_instances(Theory, Skeleton, Holes, Candidates)
    ->  findall(F, ( member(F, Candidates), fluent_declaration(Theory, F, _, _) ), Fluents)
    ;   refuse(unlisted(Head))
    ),
    missing(no_such_fluent, Skeleton, Holes, Fault),
    choice(Theory, Fluents, Skeleton, Holes, fluent(Skeleton), Fault, Term).
meaning(define, Head, _, Holes, scope(Theory, Use, Depth), Kind, Term) :-
    deeper(Holes, Head, Depth, Deeper),
    Scope = scope(Theory, Use, Deeper),
    memoized(define(Theory, Use, Kind, Head), defined(Head, Scope, Kind), Term).
meaning(predicate, Goal, _, [], scope(Theory, _, _), _, Term) :-
    !,
    truth(Theory, Goal, Term).
meaning(predicate, Goal, Skeleton, Holes, Scope, _, Term) :-
    Scope = scope(Theory, _, _),
    (   unfolded(Theory, Goal, Formula)
    ->  expand(Scope, formula, Formula, Term)
    ;   inspect_holes(Holes),
        listed(Theory, Skeleton, Skeleton, Facts)
    ->  choice(Theory, Facts, Skeleton, Holes, value(true), value(false), Term)
    ;   forall(member(_-Open, Holes), leaves(Open, []))
    ->  truth(Theory, Goal, Term)
    ;   left_to_run(Scope, Goal, Term)
    ).

truth(Theory, Goal, value(Truth)) :-
    Goal =.. [Name|Arguments],
    maplist(snapped(Theory), Arguments, Numbers),
    Snapped =.. [Name|Numbers],
    (   \+ call_known(Theory, Snapped)
    ->  Truth = false
    ;   Truth = true
    ).

% Term is Result in the worlds where the holes make Skeleton one of Instances.
choice(Theory, Instances, Skeleton, Holes, Result, Default, Term) :-
    findall(Tests-Result, ( member(Skeleton, Instances), equations(Theory, Holes, Tests) ), Rows),
    decide(Rows, Default, Term).

missing(Reason, Skeleton, Holes, fault(Problem, Terms)) :-
    pairs_values(Holes, Labelled),
    maplist(bare, Labelled, Terms),
    copy_term(Skeleton, Shown),
    term_variables(Shown, Blanks),
    maplist(=({}), Blanks),
    Problem =.. [Reason, Shown].

left_to_run(Scope, Head, call(Name, Terms)) :-
    Head =.. [Name|Arguments],
    maplist(expand(Scope, value), Arguments, Terms).

% Every way to fill the holes, if each can take only a few values.
all_instances(Theory, Skeleton, Holes, Instances) :-
    pairs_keys(Holes, Variables),
    pairs_values(Holes, Terms),
    maplist(possible_values(Theory), Terms, Choices),
    findall(Skeleton, maplist(member, Variables, Choices), Instances).

defined(Head, Scope, Kind, Shared) :-
    Scope = scope(Theory, _, _),
    catch(definitions(Theory, Head, Definitions), sitcalc(Place, Problem), true),
    (   var(Problem)
    ->  tabulated(Definitions, Head, Scope, Kind, Term)
    ;   memberchk(Problem, [body_reads(_), takes_apart(_)])
    ->  instance_by_instance(Head, Scope, Kind, Term)
    ;   throw(sitcalc(Place, Problem))
    ),
    share(Term, Shared).

tabulated([], Head, _, _, _) :-
    \+ is_open(Head),
    !,
    refuse(no_entry(Head)).
tabulated([definition([], Expression, Place)|Others], Head, Scope, Kind, Term) :-
    !,
    (   member(definition(_, Other, _), Others),
        Other \=@= Expression
    ->  throw(sitcalc(Place, disagree(define, Head, Place, Place)))
    ;   expand(Scope, Kind, Expression, Term)
    ).
tabulated(Definitions, Head, Scope, Kind, Term) :-
    row_kind(Kind, RowKind),
    maplist(table_row(Scope, RowKind), Definitions, Rows),
    holes(Head, Skeleton, Holes),
    missing(no_entry, Skeleton, Holes, Fault),
    decide(Rows, Fault, Term).

% The tables of a network have the same few Dists again and again.
table_row(Scope, Kind, definition(Tests, Expression, _), Tests-Term) :-
    (   ground(Expression),
        Expression = categorical(_)
    ->  Scope = scope(Theory, Use, _),
        memoized(row(Theory, Use, Kind, Expression), expand(Scope, Kind, Expression), Term)
    ;   expand(Scope, Kind, Expression, Term)
    ).

% A row of the wrong kind is no fault unless some world with weight looks it up.
row_kind(Kind, Kind) :- memberchk(Kind, [dist, outcome]), !.
row_kind(_, value).

instance_by_instance(Head, Scope, Kind, Term) :-
    Scope = scope(Theory, _, _),
    holes(Head, Skeleton, Holes),
    (   (   listed(Theory, Skeleton, define(Skeleton, _), Entries)
        ;   all_instances(Theory, Skeleton, Holes, Entries)
        )
    ->  findall(definition(Tests, Skeleton, _),
                ( member(Skeleton, Entries),
                  definitions(Theory, Skeleton, [_|_]),
                  equations(Theory, Holes, Tests)
                ),
                Definitions),
        tabulated(Definitions, Head, Scope, Kind, Term)
    ;   left_to_run(Scope, Head, Term)
    ).

% A name with no other meaning is a symbol, or builds one as in `office(ann)`.
constant(Symbol, _, value(Symbol)) :-
    atomic(Symbol),
    !.
constant(Structure, scope(Theory, Use, _), Term) :-
    functor(Structure, Name, Arity),
    holes(Structure, Skeleton, Holes),
    (   ( built_in(Name, Other) ; declared_name(Theory, Kind, Name, Other), is_valued(Kind) )
    ->  refuse(wrong_arity(Name, Arity, Other))
    ;   Holes == []
    ->  Term = value(Structure)
    ;   Use = lint(_),
        all_instances(Theory, Skeleton, Holes, [])
    ->  Term = apply(symbol(Name/Arity), [unknown])
    ;   inspect_holes(Holes),
        all_instances(Theory, Skeleton, Holes, Symbols)
    ->  missing(no_entry, Skeleton, Holes, Fault),
        choice(Theory, Symbols, Skeleton, Holes, value(Skeleton), Fault, Term)
    ;   refuse(unknown_function(Name/Arity, Theory))
    ).

is_valued(fluent).
is_valued(define).

% Expand poss(Action), in which `_` may stand for an argument that the precondition ignores.
possible(Scope, Written, Term) :-
    Scope = scope(Theory, Use, Depth),
    (   Written == '$term'(unknown)
    ->  Term = unknown
    ;   callable(Written),
        declares(Theory, action, Written)
    ->  copy_term(Written, Filled),
        term_variables(Filled, Blanks),
        maplist(=('$term'(hidden('_', any))), Blanks),
        argument_structure(Scope, Filled, Action),
        deeper([], poss(Action), Depth, Deeper),
        possible_action(Action, scope(Theory, Use, Deeper), Term)
    ;   refuse(undeclared_action(Written, Theory))
    ).

possible_action(Action, Scope, Term) :-
    Scope = scope(Theory, Use, _),
    (   Use = lint(_)
    ->  Term = unknown
    ;   \+ is_open(Action),
        \+ applies(Theory, action(Action), _, _)
    ->  Term = value(false)
    ;   precondition(Scope, Action, Term, _),
        leaves(Term, Leaves),
        (   memberchk(hidden('_', _), Leaves)
        ->  refuse(poss_needs_outcome(Action))
        ;   true
        )
    ).

%!  precondition(+Scope, +Action, -Term, -Place) is det.
%   The `poss` clauses that match are alternatives. Place is that of the first, or `none`.
precondition(Scope, Action, Term, Place) :-
    Scope = scope(Theory, _, _),
    findall(Where-Alternative,
            ( applies(Theory, poss(Action, Formula), Tests, Where),
              at(Where, expand(Scope, formula, Formula, Holds)),
              append([Tests, [Holds]], Conditions),
              build(and, Conditions, Alternative)
            ),
            Found),
    (   Found = [Place-_|_]
    ->  pairs_values(Found, Alternatives),
        build(or, Alternatives, Term)
    ;   axiom(Theory, poss(Other, _), _, Place),
        nonvar(Other),
        functor(Action, Name, Arity),
        functor(Other, Name, Arity)
    ->  Term = value(false)
    ;   Term-Place = value(true)-none
    ).
