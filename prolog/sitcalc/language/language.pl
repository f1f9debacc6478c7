:- module(sitcalc_language, []).
:- use_module(draws, []).
:- use_module(lookup, []).
:- use_module(quantifiers, []).

/** <module> The whole language of expressions

Loading this gives expand/4 every form that a theory may use.
*/
