:- module(sitcalc_actions,
          [ action_form/3,              % +Theory, +Written, -Action
            with_constants/3,           % +Theory, +Written, -Term
            declared/3                  % +Theory, +Action, -Certainty
          ]).
:- use_module(library(apply), [foldl/4, maplist/2, maplist/3]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/theory', [axiom/4, declares/3, declared_name/4, conjuncts/2]).
:- use_module('../language/expand', [argument/3]).
:- use_module('../language/functions', [function/3, derived_function/2]).
:- use_module('../language/match', [holes/3, call_known/2, subterm/3, number_argument/3]).
:- use_module('../language/terms', [leaves/2]).

/** <module> The actions of a history, and whether the theory has them
*/

%!  action_form(+Theory, +Written, -Action) is det.
%   Action has its constants folded, and '$term'(T) for each `_`, slot and irrational number.
action_form(Theory, Written, Action) :-
    (   callable(Written),
        declares(Theory, action, Written)
    ->  true
    ;   refuse(undeclared_action(Written, Theory))
    ),
    term_variables(Written, Blanks),
    foldl(hide, Blanks, 1, _),
    with_constants(Theory, Written, Action).

hide('$term'(hidden(Name, any)), N, Next) :-
    atom_concat('_', N, Name),
    Next is N + 1.

%!  with_constants(+Theory, +Written, -Term) is det.
%   Fold the arguments that are arithmetic on numbers, in an action or in a head that matches one.
%   In a dialect `2-1` is a term like any other.
with_constants(Theory, Written, Term) :-
    Written =.. [Name|Arguments],
    maplist(constant(Theory), Arguments, Constants),
    Term =.. [Name|Constants].

constant(Theory, Number, Constant) :-
    rational(Number),
    !,
    number_argument(Theory, Number, Constant).
constant(_, Plain, Plain) :- \+ callable(Plain), !.
constant(_, '$slot'(N), '$term'(slot(N))) :- integer(N), !.
constant(_, '$term'(Term), '$term'(Term)) :- !.
constant(Theory, Name, '$term'(parameter(Name))) :- declares(Theory, parameter, Name), !.
constant(Theory, Written, Constant) :-
    with_constants(Theory, Written, Structure),
    Structure =.. [Name|Arguments],
    (   length(Arguments, Arity),
        ( function(Name, Arity, _) ; derived_function(Name, Arity) ; Name/Arity == (+)/1 ),
        \+ declared_name(Theory, _, Name, Arity),
        \+ declared_name(Theory, option, extended, 0),
        maplist(is_numeric, Arguments)
    ->  argument(scope(Theory, axiom, 0), Structure, Constant)
    ;   Constant = Structure
    ).

is_numeric(Number) :- rational(Number).
is_numeric(Open) :- nonvar(Open), Open = '$term'(Term), Term \= hidden(_, _).

%!  declared(+Theory, +Action, -Certainty) is det.
%   Certainty is `always`, or `depends` if the numbers in the slots decide. Else it is an error.
declared(Theory, Action, Certainty) :-
    (   declaration(Theory, Action, always)
    ->  Certainty = always
    ;   declaration(Theory, Action, depends)
    ->  Certainty = depends
    ;   refuse(undeclared_action(Action, Theory))
    ),
    (   state_argument(Theory, Action, Argument)
    ->  refuse(fluent_argument(Argument))
    ;   true
    ).

declaration(Theory, Action, Certainty) :-
    holes(Action, Skeleton, Holes),
    axiom(Theory, action(Skeleton), Body, Place),
    foldl(admits, Holes, always, Matched),
    (   Body == true
    ->  Certainty = Matched
    ;   conjuncts(Body, Goals),
        at(Place, admitted(Goals, Theory, Matched, Certainty))
    ).

admits(Pattern-Term, Certainty, Certainty) :- var(Pattern), !, Pattern = '$term'(Term).
admits(_-hidden(_, _), Certainty, Certainty) :- !.
admits('$term'(Same)-Same, Certainty, Certainty) :- !.
admits(Pattern-Term, _, depends) :-
    ( rational(Pattern) ; Pattern = '$term'(_) ),
    leaves(Term, [_|_]).

% A goal about a value that the history leaves out holds for some value, and so is passed over.
admitted([], _, Certainty, Certainty).
admitted([Goal|Goals], Theory, Certainty0, Certainty) :-
    catch(call_known(Theory, Goal), Exception, true),
    (   var(Exception)
    ->  admitted(Goals, Theory, Certainty0, Certainty)
    ;   Exception = inspected(_)
    ->  Certainty = depends
    ;   Exception = sitcalc(_, body_reads(_))
    ->  term_variables(Goal, Unknowns),
        maplist(=('$term'(hidden('_', any))), Unknowns),
        admitted(Goals, Theory, Certainty0, Certainty)
    ;   Exception \= error(type_error(_, _), _),
        throw(Exception)
    ).

% An action may name a fluent only where its declaration asks for one, as in `check(door_open)`.
state_argument(Theory, Action, Argument) :-
    \+ declared_name(Theory, option, extended, 0),
    compound(Action),
    arg(N, Action, Argument),
    callable(Argument),
    mentions_fluent(Theory, Argument),
    duplicate_term(Action, Other),
    setarg(N, Other, '$other'),
    catch(declaration(Theory, Other, _), sitcalc(_, _), fail).

mentions_fluent(Theory, Argument) :-
    subterm(Argument, _, Part),
    callable(Part),
    declares(Theory, fluent, Part),
    !.
