:- module(sitcalc_survey,
          [ survey_data/4               % +Subject, +Theory, +Arguments, -Data
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [list_to_set/2, member/2]).
:- use_module(actions).
:- use_module(golog_actions).
:- use_module(golog_syntax).
:- use_module(initial).
:- use_module(lookup).
:- use_module(repertoire).
:- use_module(syntax).
:- use_module(theory).
:- use_module(wire).
:- use_module(dialects/notes).
:- autoload('dialects/conditions', [job/3, unpacked/2]).
:- autoload('dialects/direct', [direct_data/4]).

/** <module> What there is to do and to look at in a theory

Simulating a theory and comparing two must find its fluents and actions, also where the theory
declares no more than `primitive_action(up(_))`.
*/

%!  survey_data(+Subject, +Theory, +Arguments, -Data) is det.
survey_data("fluents", Theory, [], [Dialect, Fluents, Relations, IsMixed]) :-
    (   noted(Theory, dialect(Name))
    ->  atom_string(Name, Dialect)
    ;   Dialect = ""
    ),
    texts(F, started_fluent(Theory, F), Fluents),
    texts(F, ( F = extension(_, _), Dialect == "reiter", started_fluent(Theory, F) ), Relations),
    (   noted(Theory, native(_, _))
    ->  IsMixed = 1
    ;   IsMixed = 0
    ).
survey_data("members", _, [Text], Members) :-
    stored_term(Text, Packed),
    unpacked(Packed, List),
    findall(Spelt, ( is_list(List), member(Member, List), action_text(Member, Spelt) ), Members).
survey_data("senses", Theory, [Text], Fluents) :-
    stored_term(Text, Action),
    texts(F, ( Theory:senses(Action, F), ground(F), fluent_declaration(Theory, F, _, _) ), Fluents).
survey_data("actions", Theory, [], [Patterns, Terms, Constants]) :-
    findall(Action, action_pattern(Theory, Action), Found),
    maplist(action_text, Found, Texts),
    list_to_set(Texts, Distinct),
    findall(Text, ( member(Pattern, Distinct), listed_or_open(Theory, Pattern, Text) ), All),
    list_to_set(All, Patterns),
    findall(Tokens, ( member(Action, Found), possible_ones(Theory, Action, Tokens) ), Terms),
    texts(Constant, constant_of(Theory, Constant), Constants).
survey_data("direct", Theory, [Actions, Formulas], Data) :-
    direct_data(Theory, Actions, Formulas, Data).

:- meta_predicate texts(?, 0, -).

texts(Term, Goal, Texts) :-
    findall(Text, ( Goal, term_text(Term, Text) ), All),
    list_to_set(All, Texts).

% The fluents that can be listed and have a start.
started_fluent(Theory, F) :-
    axiom(Theory, fluent(Pattern, _), _, _),
    \+ noted(Theory, relation(Pattern, _, _, _, _)),
    \+ noted(Theory, function(Pattern, _, _)),
    fluent_instances(Theory, Pattern, Fluents),
    member(F, Fluents),
    (   start(Theory, F, axiom(_, _, _))
    ->  true
    ;   has_axioms(Theory, weight(_)),
        once(( initial_axiom(Theory, weight, Axiom), subterm(Axiom, _, Leaf), Leaf == fluent(F) ))
    ).

action_pattern(Theory, Action) :-
    axiom(Theory, action(Action), _, _),
    \+ ( nonvar(Action), ( noted(Theory, built_in_action(Action)) ; Action = [_|_] ) ).

listed_or_open(Theory, Pattern, Text) :-
    (   repertoire(Theory, Pattern, ["listed", Texts])
    ->  member(Listed, Texts),
        text_term(Theory, Listed, Action, _),
        \+ noted(Theory, built_in_action(Action)),
        action_text(Action, Text)
    ;   Pattern \== "_",
        Text = Pattern
    ).

possible_ones(Theory, Action, Tokens) :-
    noted(Theory, dialect(reiter)),
    \+ ground(Action),
    job(Theory, all(Action, poss(Action)), Term),
    term_tokens(Term, Tokens).

% The numbers and the objects that stand as arguments in the heads of clauses.
constant_of(Theory, Constant) :-
    (   axiom_head(Head)
    ;   declared_name(Theory, predicate, Name, Arity),
        functor(Head, Name, Arity),
        \+ memberchk(Head, [proc(_, _), restoreSitArg(_, _, _)])
    ),
    clause(Theory:Head, Body),
    subterm(Head-Body, [_, _|_], Constant),
    ground(Constant),
    \+ is_list(Constant),
    \+ noted(Theory, initial(Constant)),
    \+ ( callable(Constant), declares(Theory, _, Constant) ),
    (   compound(Constant)
    ->  noted(Theory, dialect(reiter)),
        arg(_, Head, Argument),
        Argument == Constant
    ;   \+ memberchk(Constant, [true, false, fail, !, Theory]),
        \+ ( atom(Constant), sub_atom(Constant, 0, _, _, sitcalc_) )
    ).
