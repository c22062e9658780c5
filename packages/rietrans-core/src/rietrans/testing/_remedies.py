"""What to do about each failed check."""

# Most later checks rest on these, so a failure here explains theirs.
FOUNDATIONS = {
    "members_are_consistent": "Set dim and point_shape in __init__, and give a valid origin.",
    "basis_is_orthonormal": "Scale from_coords so that inner at the origin is the dot product.",
    "exp0_and_log0_agree_with_exp_and_log": (
        "Check exp and log at the origin, without your exp0 and log0."
    ),
    "exp_and_log_invert_each_other": "Both must follow the geodesics of inner, from any point p.",
    "geodesics_are_shortest_and_even": "exp must be exact: a retraction is not enough.",
    "transport_is_an_isometry": "Use parallel transport, not a projection onto the tangent space.",
    "transport_carries_velocity": "Check the sign and the order of p and q in transport.",
    "project_gives_valid_points": (
        "project must leave valid points alone, and check accept its results."
    ),
    "response_equals_the_generic_one": (
        "Compare your response with Manifold.response, at a bias of 0 first."
    ),
    "gradients_are_right": "Look for a detach, a clamp, a slope or a gradient by hand there.",
    "gradients_are_right_at_special_points": (
        "Use a series near zero, and keep both sides of a where finite."
    ),
    "batches_broadcast": "Count axes from the end, and broadcast before a cat or a stack.",
    "kernels_equal_their_formulas": (
        "For a difference, check each @smooth slope, and keep() a vector whose terms cancel."
    ),
    "stages_equal_the_required_members": (
        "Arrange the stage by gather_fields, and check stage_coords."
    ),
    "arithmetic_equals_the_required_members": (
        "A step is carried from the origin in parallel; compare with Arithmetic's."
    ),
}

REMEDIES = FOUNDATIONS | {
    "radius_is_safe": (
        "Set radius to the distance of the nearest edge or cut point, in the worst direction."
    ),
    "dtype_radius_is_safe": "Give a smaller dtype_radius.",
    "log_is_right_at_the_cut_locus": (
        "Let log choose a tangent direction there, and not rounding noise."
    ),
    "steps_fade_only_near_the_cut_locus": "Multiply the step by rietrans.extend.fading.",
    "transport_is_parallel": "Directions across the geodesic must not turn about it.",
    "mean_balances_the_points": "Mend or remove your mean; it must heed dim and weights.",
    "a_zero_weight_can_learn": "Keep the response linear in the weight, with u = 0 for a zero one.",
    "float32_is_accurate": "Follow the input's dtype, and compute what cancels in float64.",
    "inputs_are_left_unchanged": "Replace in-place operations on arguments.",
    "copies_behave_alike": "Let the arguments of __init__ decide all but parameters and buffers.",
    "a_bad_sample_stays_alone": "Let NaN pass through, and reduce over no batch axis.",
    "invalid_points_give_nan": "Your own log0, stage and hold must give NaN off the manifold.",
    "far_points_stay_valid": "Saturate long steps in exp, short of any edge or overflow.",
    "layers_agree_on_every_path": "Check radius, and your kernels against their reference.",
    "faded_responses_follow_fade_step": "Put the factor of fade_step into respond_faded.",
    "passes_equal_their_steps": "Compare with the same method of Arithmetic.",
    "fused_layers_equal_their_steps": (
        "Check curvature, the log0 and fade of your Moves, and that -1 in fields is the origin."
    ),
    "the_embedding_keeps_points_and_short_distances": (
        "Replace embed, unembed and signs together, at the metric's scale."
    ),
    "attention_gets_the_embedding": "Near the origin, embed_coords must be embed of exp0.",
    "cdist_equals_dist": "Turn the chords into distances along the manifold.",
    "means_keep_to_their_segments": "Sum through average.of, and give the origin for no points.",
    "closed_forms_hold_far_out": "It must follow exp and log there too, even as they saturate.",
    "edge_points_give_finite_results": (
        "Floor such points in log and inner, or let check refuse them."
    ),
    "own_points_work": "If they are valid points, look at their scale and their zeros.",
    "moving_layers_follow_the_geometry": "Check your arithmetic's hold, release and mean.",
    "torch_func_works": "Use torch.where for a branch on values, and write nothing in place.",
    "second_derivatives_are_right": (
        "Give a series one more term, and make a gradient by hand differentiable."
    ),
    "training_tools_work": "Keep no state between calls, and follow the input's dtype.",
    "operators_pass_opcheck": "Let fake give the result's shape and dtype, and return no input.",
    "networks_compile_and_export": (
        "Branch on no values or batch sizes, or do so within an Operator."
    ),
}
