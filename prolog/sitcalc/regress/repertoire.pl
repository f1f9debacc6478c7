:- module(sitcalc_repertoire,
          [ repertoire/3                % +Theory, +PatternText, -Data
          ]).
:- use_module(library(apply), [foldl/4, maplist/2, maplist/3]).
:- use_module(library(lists), [append/2, list_to_set/2, member/2]).
:- use_module('../theory/irrationals', [irrational/4]).
:- use_module('../theory/syntax', [text_term/4, spelt/2]).
:- use_module('../theory/theory', [axiom/4]).
:- use_module('../language/enumerate', [solutions/4]).
:- use_module('../language/functions', [term_arithmetic/2]).
:- use_module('../language/match', [subterm/3]).
:- use_module(outcomes, [drawn_part/2]).
:- autoload(library(terms), [mapsubterms/3]).

/** <module> Listing the actions that a theory declares

An action is listed as the agent does it, with `_` for each `noise` and `reading` argument.
*/

%!  repertoire(+Theory, +PatternText, -Data) is det.
%   Data is ["listed", Texts] for the declared actions that match, or else ["open", Text] for a
%   declaration that leaves an argument to be chosen from values without end.
repertoire(Theory, PatternText, Data) :-
    text_term(Theory, PatternText, Pattern, _),
    findall(Pattern-Body, axiom(Theory, action(Pattern), Body, _), Declarations),
    catch(( maplist(instances(Theory), Declarations, Lists),
            append(Lists, Texts),
            list_to_set(Texts, Distinct),
            Data = ["listed", Distinct]
          ),
          unlisted(Action),
          ( action_text(Action, Text), Data = ["open", Text] )).

instances(Theory, Action-Body, Texts) :-
    (   solutions(Theory, Action, Body, Instances),
        maplist(as_done(Theory), Instances, Actions)
    ->  maplist(action_text, Actions, Texts)
    ;   throw(unlisted(Action))
    ).

as_done(Theory, Instance, Action) :-
    findall(Path, outcome_path(Theory, Instance, Path), Paths),
    foldl(blanked, Paths, Instance, Blanked),
    ground(Blanked),
    mapsubterms(as_written(Theory), Blanked, Action).

as_written(_, Open, Written) :-
    subsumes_term('$term'(_), Open),
    arg(1, Open, Term),
    term_arithmetic(Term, Written).
as_written(Theory, Decimal, Written) :-
    rational(Decimal),
    irrational(Theory, Decimal, Written, _).

outcome_path(Theory, Instance, Path) :-
    member(Kind, [noise, reading]),
    Axiom =.. [Kind, Head, Outcome, _],
    axiom(Theory, Axiom, _, _),
    drawn_part(Outcome, Part),
    once(( subterm(Head, Path, Argument), Argument == Part )),
    \+ Head \= Instance.

blanked([], _, '$VAR'('_')).
blanked([N|Path], Term, Blanked) :-
    compound(Term),
    duplicate_term(Term, Blanked),
    arg(N, Term, Argument),
    blanked(Path, Argument, Inner),
    setarg(N, Blanked, Inner).

action_text(Action, Text) :-
    copy_term(Action, Copy),
    term_variables(Copy, Variables),
    maplist(=('$VAR'('_')), Variables),
    spelt(Copy, Spelt),
    format(string(Text), "~W", [Spelt, [quoted(true), numbervars(true), spacing(next_argument)]]).
