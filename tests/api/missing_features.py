"""The tests that must fail until a feature exists, by feature. One that starts to pass fails the suite."""

MISSING_FEATURES = {
    "grammars": [
        "test_characters_split_across_tokens_stream_intact",
        "test_first_stop_string_in_the_text_wins",
        "test_gbnf_grammar",
        "test_token_limit_inside_a_character",
    ],
    "grammars and reasoning_content": ["test_reasoning_is_kept_apart_from_the_answer"],
    "structured output": [
        "test_client_parses_nested_pydantic_models",
        "test_json_object",
        "test_json_schema",
        "test_json_schema_pattern_with_shorthand_classes",
    ],
    "tool calling": [
        "test_cut_off_arguments_in_the_history_do_not_end_the_conversation",
        "test_one_awkward_tool_schema_does_not_reject_the_request",
        "test_parallel_tool_calls_can_be_turned_off",
        "test_parallel_tool_calls_until_the_token_limit",
        "test_streamed_logprobs_with_tools_on_offer",
        "test_streamed_tool_call",
        "test_tool_call",
        "test_tool_choice_names_a_function",
        "test_tool_choice_none",
        "test_tool_choice_required_binds_a_model_that_would_rather_talk",
        "test_tool_without_description_or_parameters",
        "test_tools_calls_and_results_reach_the_prompt",
    ],
    "n": ["test_n_choices"],
    "echo": ["test_text_completion_echoes_and_scores_the_prompt"],
    "/completion": ["test_native_completion"],
    "/v1/responses": ["test_responses"],
    "/v1/embeddings": ["test_embeddings"],
    "/slots": ["test_closing_a_stream_frees_the_slot"],
}
