"""AMIs, through boto3."""
