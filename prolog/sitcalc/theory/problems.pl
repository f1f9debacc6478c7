:- module(sitcalc_problems,
          [ refuse/1,                   % +Problem
            at/2,                       % +Place, :Goal
            is_interrupt/1,             % +Exception
            placed/3                    % +Exception, +Place, -Placed
          ]).

/** <module> Raising problems, and saying where they are

A problem is thrown as sitcalc(Place, Problem). Place is line(Path, Line), where Path is "" for a
theory without a file, or `query` if no clause is to blame. check/messages.pl has the words.
*/

:- meta_predicate at(+, 0).

%!  refuse(+Problem)
%   Throw Problem. The nearest at/2 gives it a place.
refuse(Problem) :-
    throw(sitcalc(_, Problem)).

%!  at(+Place, :Goal)
%   Call Goal, and blame Place for any problem or Prolog error that has no place yet.
at(Place, Goal) :-
    catch(Goal, Exception, blame(Exception, Place)).

blame(Exception, Place) :-
    (   placed(Exception, Place, Placed)
    ->  throw(Placed)
    ;   throw(Exception)
    ).

%!  is_interrupt(+Exception) is semidet.
is_interrupt('$aborted').
is_interrupt(unwind(_)).
is_interrupt(inference_limit_exceeded).

%!  placed(+Exception, +Place, -Placed) is semidet.
%   Fails for exceptions that steer the computation, such as interrupts.
placed(sitcalc(Where, Problem), Place, sitcalc(Where, Problem)) :-
    ignore(Where = Place).
placed(error(Formal, Context), Place, sitcalc(Place, Problem)) :-
    (   subsumes_term(resource_error(_), Formal)
    ->  Problem = out_of_stack
    ;   Problem = prolog(error(Formal, Context))
    ).
