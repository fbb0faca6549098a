#include "unit.h"

#include "job/secrets.h"

TEST(secrets_are_told_by_the_words_of_their_names)
{
    static const char *const secret[] = {
        "HF_TOKEN",         "WANDB_API_KEY", "PGPASSWORD", "db_pass",       "AWS_SECRET_ACCESS_KEY",
        "apiKey",           "DBPASS",        "MYSQLPWD",   "AUTHORIZATION", "GCP_CREDS",
        "SLACK_WEBHOOK_URL"};
    static const char *const open[] = {
        "TOKENIZERS_PARALLELISM", "MAX_TOKENS", "PATH", "BYPASS", "X=token", "PWD", "OLDPWD"};
    for (size_t i = 0; i < COUNT_OF(secret); i++)
        assert_true(name_is_secret(secret[i]));
    for (size_t i = 0; i < COUNT_OF(open); i++)
        assert_false(name_is_secret(open[i]));
}

/* The tokens are in two pieces, so that no scanner takes them for real ones. */
TEST(secrets_are_told_by_their_shape)
{
    static const char *const cases[][2] = {
        {"postgres://u:hunter2@db/x", "postgres://u:***@db/x"},
        {"redis://:p@ss@db:6379", "redis://:***@db:6379"},
        {"s3://id:ab/cd+ef@bucket/x", "s3://id:***@bucket/x"},
        {"me:hunter2@proxy:3128", "me:***@proxy:3128"},
        {"https://0123456789abcdef@git.example/r", "https://***@git.example/r"},
        {"https://h/f?a=1&sig=abc%3D&b=2", "https://h/f?a=1&sig=***&b=2"},
        {"https://h/f?X-Amz-Signature=abc", "https://h/f?X-Amz-Signature=***"},
        {"host=db password=hunter2 user=u", "host=db password=*** user=u"},
        {"AccountName=a;AccountKey=abc==;x=1", "AccountName=a;AccountKey=***;x=1"},
        {"{\"api_key\": \"abc\", \"n\": 1}", "{\"api_key\": \"***\", \"n\": 1}"},
        {"Authorization: Basic dTpw", "Authorization: ***"},
        {"Bearer abcdefgh1", "Bearer ***"},
        {"https://hooks.slack.com/services/T0/B0/abc", "https://hooks.slack.com/services/***"},
        {"use hf_"
         "aBcDeFgHiJkLmNoPqRsT now",
         "use *** now"},
        {"sk-"
         "proj-abcdefghij0123456789abcd",
         "***"},
        {"AKIA"
         "ABCDEFGHIJ234567",
         "***"},
        {"-----BEGIN RSA PRIVATE KEY"
         "-----\nab\n-----END",
         "-----BEGIN RSA PRIVATE KEY"
         "-----***-----END"},
        {"q7Xk2PzR9vLm4TnB8cWd1HsY", "***"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(secrets_found("X", cases[i][0]));
        assert_text(secrets_mask_value("X", cases[i][0]), cases[i][1]);
    }
}

TEST(everyday_values_stay_readable)
{
    static const char *const values[] = {
        "https://h:8080/a@b",
        "ssh://git@github.com/a/b.git",
        "git@github.com:a/b.git",
        "me@node1:2",
        "--signal=B:URG@35",
        "node1:2,me@node2:2",
        "docker://nvcr.io/nvidia/pytorch:24.01-py3@sha256:0123456789abcdef",
        "ubuntu:22.04@sha256:0123456789abcdef",
        "docker://ubuntu:22.04@sha256:0123456789abcdef",
        "docker://example.org:5000#team/a@sha256:0123456789abcdef",
        "meta-llama/Meta-Llama-3-8B-Instruct",
        "WideResNet50V2WithSqueezeAndExcitation",
        "0123456789abcdef0123456789abcdef01234567",
        "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6",
        "hf_hub_enable_fast_transfer_mode",
        "sk-learn-baseline-with-many-words",
        "max_tokens=5,expandable_segments:True",
        "/tmp/q7Xk2PzR9vLm4TnB8cWd1HsY",
    };
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_text(secrets_mask_value("X", values[i]), values[i]);
}

TEST(the_tokens_and_keys_of_a_model_are_no_secrets)
{
    static const char *const open[] = {"--pad_token",   "TOKEN_DROPOUT", "num_key_value_heads",
                                       "model.key_dim", "--max-token",   "--label-key"};
    static const char *const secret[] = {"MAX_API_KEY", "key_dim_token", "MIN_PASSWORD"};
    for (size_t i = 0; i < COUNT_OF(open); i++)
        assert_false(name_is_secret(open[i]));
    for (size_t i = 0; i < COUNT_OF(secret); i++)
        assert_true(name_is_secret(secret[i]));
}

TEST(a_script_in_one_argument_is_masked_word_by_word)
{
    static const char *const cases[][2] = {
        {"cd a && python t.py --token abc --lr 1", "cd a && python t.py --token *** --lr 1"},
        {"export HF_TOKEN=\"a b\"; DBPASS=c  x\n", "export HF_TOKEN=***; DBPASS=***  x\n"},
        {"x --use-auth; echo it's done", "x --use-auth; echo it's done"},
        {"wandb login --relogin 0123456789abcdef01234567; x", "wandb login --relogin ***; x"},
        {"sshpass -p abc ssh -p 22 h", "sshpass -p *** ssh -p 22 h"},
        {"docker login -u me -p abc r.io", "docker login -u me -p *** r.io"},
        {"curl -s -u me:abc h", "curl -s -u me:*** h"},
        {"git clone https://0123456789abcdef:x-oauth-basic@h/r", "git clone https://***:***@h/r"},
        {"t.py DB.PASSWORD abc MODEL.DEPTH 50", "t.py DB.PASSWORD *** MODEL.DEPTH 50"},
        {"python key.py a/tls.key b", "python key.py a/tls.key b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_text(secrets_mask_word(cases[i][0]), cases[i][1]);
}

TEST(arguments_are_masked_by_flag_and_by_shape)
{
    struct strv arguments = {0};
    struct strv masked = {0};
    struct strv secrets = {0};
    strv_add_split(&arguments,
                   "x --hf-token a1 --api-key=b2 key.py --use-auth --lr 1 wandb.key=c -password d4 "
                   "--url=https://u:e@h --env=DBPASS=f=g -e TOKEN=h",
                   ' ');
    secrets_mask_arguments(&masked, &arguments);
    assert_text(strv_join(&masked, " "),
                "x --hf-token *** --api-key=*** key.py --use-auth --lr 1 wandb.key=*** -password "
                "*** --url=https://u:***@h --env=DBPASS=*** -e TOKEN=***");
    secrets_collect_arguments(&secrets, &arguments);
    assert_text(strv_join(&secrets, " "), "a1 b2 d4 e f=g");
    strv_free(&arguments);
    strv_free(&masked);
    strv_free(&secrets);
}

TEST(secrets_that_overlap_are_masked_whole)
{
    struct strv secrets = {0};
    strv_add_each(&secrets, "hunter22", "hunter22-Zq81", "Zq81-tail", "short");
    char *text = str_copy("a hunter22-Zq81 b hunter22-Zq81-tail short hunter22");
    secrets_mask_values(&text, &secrets);
    assert_text(text, "a *** b *** short ***");
    strv_free(&secrets);
}

RUN_TESTS(cmocka_unit_test(secrets_are_told_by_the_words_of_their_names),
          cmocka_unit_test(secrets_are_told_by_their_shape),
          cmocka_unit_test(everyday_values_stay_readable),
          cmocka_unit_test(the_tokens_and_keys_of_a_model_are_no_secrets),
          cmocka_unit_test(a_script_in_one_argument_is_masked_word_by_word),
          cmocka_unit_test(arguments_are_masked_by_flag_and_by_shape),
          cmocka_unit_test(secrets_that_overlap_are_masked_whole))
