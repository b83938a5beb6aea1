"""The tools that apply passlab to a user's code: optimize, shrink, predict, synthesize and doctor."""
