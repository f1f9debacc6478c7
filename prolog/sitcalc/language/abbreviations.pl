:- module(sitcalc_abbreviations,
          [ definitions/3,              % +Theory, +Head, -Definitions
            unabbreviated/3,            % +Scope, +Written, -Expression
            deeper/4                    % +Holes, +Head, +Depth, -Deeper
          ]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/theory', [declares/3]).
:- use_module(expand, [argument_structure/3]).
:- use_module(match, [first_applies/4, is_open/1, inspect_holes/1]).

/** <module> Following `define`
*/

%!  definitions(+Theory, +Head, -Definitions) is det.
%   A term definition(Tests, Expression, Place) for each clause that applies in some world.
definitions(Theory, Head, Definitions) :-
    findall(definition(Tests, Expression, Place),
            first_applies(Theory, define(Head, Expression), Tests, Place),
            Definitions).

%!  unabbreviated(+Scope, +Written, -Expression) is det.
%   Follow `define` where a list or a Domain is wanted, neither of which is an expression.
unabbreviated(Scope, Written, Expression) :-
    Scope = scope(Theory, Use, Depth),
    (   callable(Written),
        declares(Theory, define, Written),
        argument_structure(Scope, Written, Head),
        (   Use = lint(_),
            is_open(Head)
        ->  Next = '$term'(unknown)
        ;   catch(definitions(Theory, Head, Found), sitcalc(_, body_reads(_)), fail),
            Found = [definition([], Next, _)|_]
        )
    ->  deeper([], Head, Depth, Deeper),
        unabbreviated(scope(Theory, Use, Deeper), Next, Expression)
    ;   Expression = Written
    ).

%!  deeper(+Holes, +Head, +Depth, -Deeper) is det.
%   Recursion on known arguments may go deep. On open ones it cannot know when to stop.
deeper(Holes, Head, Depth, Deeper) :-
    (   Holes == []
    ->  Deeper is Depth + 1
    ;   Deeper is Depth + 200
    ),
    (   Deeper =< 40 000
    ->  true
    ;   inspect_holes(Holes),
        functor(Head, Name, Arity),
        refuse(endless(Name/Arity))
    ).
