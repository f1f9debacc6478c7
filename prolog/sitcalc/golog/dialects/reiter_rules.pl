:- module(sitcalc_reiter_rules,
          [ is_chosen/2                 % +Theory, ?Action
          ]).
:- use_module(library(apply), [maplist/2, maplist/3]).
:- use_module(library(lists), [append/3, member/2]).
:- use_module(library(pairs), [pairs_keys/2, pairs_values/2]).
:- use_module('../../language/enumerate', [some_solutions/5]).
:- use_module('../../language/expand', [expand/4, argument/3, built_in/2]).
:- use_module('../../language/functions', [function/3]).
:- use_module('../syntax', [connective/2]).
:- use_module('../../language/match', [holes/3, inspect/1, is_open/1, bare/2]).
:- use_module('../../theory/problems', [refuse/1, at/2]).
:- use_module('../../regress/rules', [rule/3, native_rule/3]).
:- use_module('../../language/terms', [build/3]).
:- use_module('../../theory/theory', [axiom/4, axiom/5, declares/3]).
:- use_module(conditions, [condition_goal/4, job/3, truth/3, packed/2]).
:- use_module(formulas, [is_native_name/2, is_function/2]).
:- use_module(notes, [noted/2]).
:- use_module(relations,
              [ state_of/2, extensions_at/4, general_atom/2, relations_read/3, symbolic_proof/4,
                is_unchanged/3
              ]).
:- use_module(reiter_start, []).
:- use_module(stgolog, [ways/3, by_chance/5, by_outcome/3]).

/** <module> Reiter's axioms as rules

A stored relation is present twice over. Each ground atom, such as `on(3)`, is a fluent, whose
successor state axiom is unfolded for each action. And `extension(on, 1)` is a fluent that holds the
whole relation, for what cannot be unfolded. Regression keeps only those that a query needs.
*/

:- multifile sitcalc_conditions:leaf_goal/5, sitcalc_conditions:proof/4, sitcalc_conditions:reads/4,
             sitcalc_conditions:state/3, sitcalc_conditions:run/4, sitcalc_expand:extension/4,
             sitcalc_rules:rule_hook/3, sitcalc_rules:successor_hook/4, sitcalc_check:finding/3,
             sitcalc_symbols:language_name/2.

% Conditions. `after(Action, Condition)` is Condition in the situation after Action.

sitcalc_conditions:leaf_goal(reiter, atom(Atom), Theory, S, Goal) :-
    (   Atom = after(Action, Condition)
    ->  noted(Theory, after(Action, S, Later)),
        condition_goal(Theory, Condition, Later, Goal)
    ;   Atom = '$primitive'(Action)
    ->  Goal = (action(Action), \+ \+ sitcalc_reiter_rules:is_chosen(Theory, Action))
    ;   (   noted(Theory, relation(Atom, S, Restored, _, _))
        ;   Theory:restoreSitArg(Atom, S, Restored)
        ;   Restored = holdsInSituation(Atom, S),
            declares(Theory, predicate, Restored),
            \+ \+ clause(Theory:holdsInSituation(Atom, _), _)
        )
    ->  Goal = Restored
    ;   Atom = <=(A, B)
    ->  Goal = (A =< B)
    ;   is_held(Theory, Atom)
    ->  Goal = 'holds holds'(Atom, S)
    ;   Goal = Atom
    ).

%!  is_chosen(+Theory, ?Action) is nondet.
%   A program does not choose what only nature does.
is_chosen(Theory, Action) :-
    (   member(Name, [primitive_action/1, choice/2]),
        noted(Theory, mentions(Name))
    ->  member(Goal, [primitive_action(Action), choice(Action, _)]),
        declares(Theory, predicate, Goal),
        Theory:Goal
    ;   true
    ).

% Where axioms speak of all fluents at once, whatever is no predicate is a fluent.
is_held(Theory, Atom) :-
    noted(Theory, relation(holds(_), _, _, _, _)),
    \+ predicate_property(Theory:Atom, defined).

sitcalc_conditions:proof(reiter, Theory, Condition, Guards) :-
    (   is_open(Condition)
    ->  throw(not_unfolded)
    ;   state_of(symbolic, State),
        condition_goal(Theory, Condition, State, Goal),
        symbolic_proof(Theory, Goal, State, Guards)
    ).

sitcalc_conditions:reads(reiter, Theory, Job, Fluents) :-
    (   Job = next(Fluent, _)
    ->  general_atom(Fluent, Condition)
    ;   memberchk(Job, [holds(Condition), first(_, Condition, _), all(_, Condition)])
    ->  true
    ;   Job = value(_, Condition, _)
    ),
    condition_goal(Theory, Condition, _, Goal),
    relations_read(Theory, Goal, Fluents).

sitcalc_conditions:state(reiter, Pairs, State) :-
    state_of(Pairs, State).

sitcalc_conditions:run(next(Fluent, Action), Theory, Pairs, Extension) :-
    extensions_at(Theory, [Fluent], after(Action, Pairs), [_-Found]),
    packed(Found, Extension).
sitcalc_conditions:run(value(Value, Atom, Function), Theory, Pairs, Only) :-
    state_of(Pairs, State),
    condition_goal(Theory, Atom, State, Goal),
    findall(Value, Theory:Goal, Values),
    (   sort(Values, [Only]),
        ground(Only)
    ->  true
    ;   refuse(not_single(Function))
    ).

% Expressions

sitcalc_symbols:language_name(Theory, Name) :-
    noted(Theory, relation(Atom, _, _, _, _)),
    functor(Atom, Name, _).

sitcalc_expand:extension(Function = Value, Scope, _, Term) :-
    Scope = scope(Theory, _, _),
    number(Value),
    callable(Function),
    is_function(Theory, Function),
    noted(Theory, function(Function, Value, Atom)),
    expand(Scope, formula, Atom, Term).
sitcalc_expand:extension(Expression, Scope, Kind, Term) :-
    Scope = scope(Theory, Use, _),
    noted(Theory, dialect(reiter)),
    callable(Expression),
    meaning(Theory, Expression, Kind, Meaning),
    Expression =.. [Name|Written],
    (   Name == '$poss'
    ->  Arguments = Written
    ;   maplist(literal(Scope), Written, Arguments)
    ),
    Literal =.. [Name|Arguments],
    (   Use = lint(_)
    ->  Term = unknown
    ;   expanded(Meaning, Theory, Literal, Term)
    ).

meaning(_, '$poss'(_), _, precondition) :- !.
meaning(Theory, poss(Action), _, precondition) :-
    !,
    callable(Action),
    \+ noted(Theory, native(action(Action), _)).
meaning(Theory, Atom, _, atom) :-
    (   noted(Theory, relation(Atom, _, _, _, _))
    ;   \+ \+ Theory:restoreSitArg(Atom, _, _)
    ),
    !.
meaning(Theory, Expression, Kind, Meaning) :-
    \+ is_native_name(Theory, Expression),
    (   Kind \== formula,
        is_function(Theory, Expression)
    ->  Meaning = function
    ;   Kind == formula,
        \+ ( functor(Expression, Name, Arity), built_in(Name, Arity) ),
        \+ connective(Expression, _),
        ( declares(Theory, predicate, Expression) ; is_held(Theory, Expression) )
    ->  Meaning = atom
    ).

% An argument is taken as it stands, unless it mentions what only the theory language has.
literal(Scope, Written, Argument) :-
    Scope = scope(Theory, _, _),
    (   \+ callable(Written)
    ->  Argument = Written
    ;   Written = '$term'(Labelled)
    ->  (   bare(Labelled, value(Known))
        ->  Argument = Known
        ;   Argument = Written
        )
    ;   is_computed(Theory, Written)
    ->  argument(Scope, Written, Argument)
    ;   Written =.. [Name|Parts],
        maplist(literal(Scope), Parts, Arguments),
        Argument =.. [Name|Arguments]
    ).

is_computed(Theory, Written) :- is_native_name(Theory, Written).
is_computed(Theory, Written) :- is_function(Theory, Written).
is_computed(Theory, Written) :-
    compound(Written),
    functor(Written, Name, Arity),
    function(Name, Arity, _),
    (   Name \== (-),
        Name \== (/)
    ;   arg(_, Written, Part),
        callable(Part),
        ( Part = '$term'(_) ; is_computed(Theory, Part) )
    ).

expanded(atom, Theory, Atom, Term) :-
    truth(Theory, Atom, Term).
expanded(function, Theory, Function, Term) :-
    noted(Theory, function(Function, Value, Atom)),
    job(Theory, value(Value, Atom, Function), Term).
expanded(precondition, Theory, Written, Term) :-
    arg(1, Written, Action),
    inspect_action(Theory, Action),
    ways(Theory, Action, Ways),
    findall(Possible, ( member(Way, Ways), truth(Theory, poss(Way), Possible) ), Terms),
    build(or, Terms, Term).

% The numbers in an action that no clause of the dialect mentions stay in their slots.
inspect_action(Theory, Action) :-
    (   is_mentioned(Theory, Action)
    ->  holes(Action, _, Holes),
        pairs_values(Holes, Terms),
        inspect(Terms)
    ;   true
    ).

is_mentioned(Theory, Action) :-
    functor(Action, Name, Arity),
    noted(Theory, mentions(Name/Arity)).

% Rules

sitcalc_rules:rule_hook(Theory, Written, Rule) :-
    noted(Theory, dialect(reiter)),
    native_rule(Theory, Written, rule(Action, Declared, Native, Possible, Weight, Effects, _)),
    inspect_action(Theory, Action),
    (   Possible = axiom(value(false), _, _)
    ->  Rule = rule(Action, Declared, Native, Possible, none, [], complete)
    ;   by_chance(Theory, Action, Weight, Drawn, Likelihood)
    ->  append(Native, Drawn, Outcomes),
        Rule = rule(Action, Declared, Outcomes, Possible, Likelihood, Effects, partial)
    ;   ways(Theory, Action, [_])
    ->  Rule = rule(Action, Declared, Native, Possible, Weight, Effects, partial)
    ;   Possible = axiom(_, _, Place),
        throw(sitcalc(Place, no_chances(Action)))
    ).

sitcalc_rules:successor_hook(Theory, Written, F, Axiom) :-
    noted(Theory, dialect(reiter)),
    (   F = extension(_, _),
        general_atom(F, Atom)
    ;   Atom = F
    ),
    noted(Theory, relation(Atom, _, _, stored, Place)),
    !,
    as_seen(Theory, Written, Action),
    ways(Theory, Action, Ways),
    at(Place, maplist(new_value(Theory, F, Atom), Ways, Values)),
    by_outcome(Ways, Values, Term),
    (   Term == fluent(F)
    ->  Axiom = none
    ;   Axiom = axiom(Term, ssa, Place)
    ).

as_seen(Theory, Action, Seen) :-
    (   is_mentioned(Theory, Action)
    ->  Seen = Action
    ;   holes(Action, Seen, Holes),
        pairs_keys(Holes, Arguments),
        maplist(=(0), Arguments)
    ).

new_value(Theory, F, Atom, Action, Term) :-
    (   F == Atom
    ->  truth(Theory, after(Action, Atom), Term)
    ;   \+ is_open(Action),
        is_unchanged(Theory, Atom, Action)
    ->  Term = fluent(F)
    ;   job(Theory, next(F, Action), Term)
    ).

% `check` tries each axiom on made-up objects, and on the atoms that hold at the start.

sitcalc_check:finding(Theory, "thorough", warning(Place, is_run(What))) :-
    noted(Theory, dialect(reiter)),
    noted(Theory, relation(Atom, _, Goal, Kind, First)),
    (   Atom = poss(_)
    ->  axiom(Theory, poss(Action, '$poss'(_)), _, Place),
        Condition = poss(Action),
        functor(Action, Name, Arity),
        format(string(What), "the precondition of `~w/~w`", [Name, Arity])
    ;   functor(Atom, Name, _),
        functor(Goal, _, Arity),
        format(string(What), "`~w/~w`", [Name, Arity]),
        Place = First,
        (   Kind == stored
        ->  axiom(Theory, poss(Action, '$poss'(_)), _, _),
            Condition = after(Action, Atom)
        ;   Condition = Atom
        )
    ),
    is_run(Theory, Condition).

is_run(Theory, Condition) :-
    ignore(( memberchk(Condition, [poss(Action), after(Action, _)]),
             nonvar(Action),
             some_solutions(Theory, Action, action(Action), 1, [Action])
           )),
    term_variables(Condition, Variables),
    maplist(=(1), Variables),
    catch(truth(Theory, Condition, Term), error(_, _), fail),
    Term = call(_, _).
